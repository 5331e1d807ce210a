//! The structures of `include/rmpi_component.h`, which states their contract. A test compares the two layouts.
#![expect(missing_docs, reason = "the header documents each item")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};

pub const VERSION: u32 = 1;

macro_rules! table {
    ($($name:ident $c_name:literal { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
            // SAFETY: it is plain data, and whoever follows its pointers keeps to the header's rules for threads.
            unsafe impl Send for $name {}
            // SAFETY: as for `Send`.
            unsafe impl Sync for $name {}
        )*

        /// Expressions in C, and the values that they must have.
        #[cfg(test)]
        pub(crate) fn layout() -> Vec<(String, usize)> {
            vec![$(
                (format!("sizeof(struct {})", $c_name), size_of::<$name>()),
                $(
                    (format!("offsetof(struct {}, {})", $c_name, stringify!($field)), std::mem::offset_of!($name, $field)),
                    (format!("sizeof(((struct {} *)0)->{})", $c_name, stringify!($field)), size_of::<$type>()),
                )*
            )*]
        }
    };
}

/// A pointer that only its maker follows.
pub type Opaque = *mut c_void;

table! {
    Host "rmpi_host" {
        values: *const *const c_char,
        fail: unsafe extern "C" fn(*const c_char) -> c_int,
    }
    Job "rmpi_job" {
        rank: u32,
        size: u32,
        lane: u32,
        node_of: *const u32,
        secret: [u8; 16],
        context: Opaque,
        publish: unsafe extern "C" fn(Opaque, *const u8, usize) -> c_int,
        lookup: unsafe extern "C" fn(Opaque, u32, *mut u8, usize) -> isize,
    }
    Limits "rmpi_limits" {
        max_body: usize,
        eager: usize,
    }
    Header "rmpi_header" {
        words: [u64; 2],
        kind: u8,
    }
    Body "rmpi_body" {
        len: usize,
        bytes: *const u8,
        context: *const c_void,
        pack: unsafe extern "C" fn(*const c_void, *mut u8),
    }
    Sink "rmpi_sink" {
        context: Opaque,
        frame: unsafe extern "C" fn(Opaque, u32, &Header, *const u8, usize),
        copied: unsafe extern "C" fn(Opaque, u64, *const c_char),
    }
    Region "rmpi_region" {
        key: [u64; 3],
        handle: u64,
    }
    Transfer "rmpi_transfer" {
        local: *mut u8,
        key: [u64; 3],
        offset: usize,
        len: usize,
        token: u64,
        writes: bool,
    }
    Btl "rmpi_btl" {
        open: unsafe extern "C" fn(&'static Host, &'static Job, &mut Opaque) -> c_int,
        close: unsafe extern "C" fn(Opaque),
        reaches: unsafe extern "C" fn(Opaque, u32, &mut Limits) -> c_int,
        send: unsafe extern "C" fn(Opaque, u32, &Header, &Body, bool) -> c_int,
        poll: unsafe extern "C" fn(Opaque, &Sink) -> c_int,
        prepare_sleep: unsafe extern "C" fn(Opaque, &mut c_int) -> c_int,
        flush: Option<unsafe extern "C" fn(Opaque) -> c_int>,
        needs_poll: Option<unsafe extern "C" fn(Opaque) -> bool>,
        expose: Option<unsafe extern "C" fn(Opaque, u32, *mut u8, usize, bool, &mut Region) -> bool>,
        withdraw: Option<unsafe extern "C" fn(Opaque, u32, &Region)>,
        route: Option<unsafe extern "C" fn(Opaque, u32, &[u64; 3], *mut u8, usize) -> usize>,
        copy: Option<unsafe extern "C" fn(Opaque, u32, &Transfer) -> c_int>,
    }
    Block "rmpi_block" {
        bytes: *mut u8,
        len: usize,
    }
    Call "rmpi_call" {
        function: u32,
        form: u32,
        rank: u32,
        size: u32,
        root: u32,
        in_place: bool,
        commutative: bool,
        unit: usize,
        send: *const Block,
        recv: *const Block,
        send_count: usize,
        recv_count: usize,
        node_of: *const u32,
        context: Opaque,
        start_send: unsafe extern "C" fn(Opaque, u32, *mut u8, usize) -> u64,
        start_recv: unsafe extern "C" fn(Opaque, u32, *mut u8, usize) -> u64,
        test: unsafe extern "C" fn(Opaque, u64) -> bool,
        combine: unsafe extern "C" fn(Opaque, *const u8, *mut u8, usize),
    }
    Coll "rmpi_coll" {
        open: unsafe extern "C" fn(&'static Host, &mut Opaque) -> c_int,
        advance: unsafe extern "C" fn(Opaque, *const Call, &mut Opaque) -> c_int,
        functions: u32,
    }
    Param "rmpi_param" {
        name: *const c_char,
        help: *const c_char,
        default_value: *const c_char,
        kind: u32,
        min: i64,
        max: i64,
    }
    Component "rmpi_component" {
        version: u32,
        priority: i32,
        name: *const c_char,
        about: *const c_char,
        params: *const Param,
        param_count: usize,
        btl: *const Btl,
        coll: *const Coll,
    }
}

impl Btl {
    /// The functions that may not be null, which come first.
    pub(crate) const REQUIRED: &[&str] = &["open", "close", "reaches", "send", "poll", "prepare_sleep"];
}

impl Coll {
    pub(crate) const REQUIRED: &[&str] = &["open", "advance"];
    /// The bits of [`Coll::functions`] that have a meaning: all before the neighbourhood collectives.
    pub(crate) const FUNCTIONS: u32 = (1 << rmpi_coll::Function::NeighborAllgather as u32) - 1;
}

// The header's enumerations, each in the order of its numbers.
pub(crate) const POSTS: [rmpi_btl::Post; 3] = [rmpi_btl::Post::Done, rmpi_btl::Post::Held, rmpi_btl::Post::Retry];
pub(crate) const COPIES: [rmpi_btl::Copied; 3] =
    [rmpi_btl::Copied::Now, rmpi_btl::Copied::Later, rmpi_btl::Copied::Refused];
pub(crate) const FORMS: [rmpi_coll::Form; 3] =
    [rmpi_coll::Form::Blocking, rmpi_coll::Form::Nonblocking, rmpi_coll::Form::Persistent];

pub const WAKE_NOW: c_int = 0;
pub const WAKE_READABLE: c_int = 1;
pub const WAKE_TIMER: c_int = 2;
pub const CALL_DONE: c_int = 0;
pub const CALL_DECLINED: c_int = 1;
pub const CALL_WAITS: c_int = 2;
pub const PARAM_TEXT: u32 = 0;
pub const PARAM_BOOL: u32 = 1;
pub const PARAM_INT: u32 = 2;

/// The number of `value` in one of the enumerations.
pub(crate) fn number<T: PartialEq>(all: [T; 3], value: T) -> c_int {
    all.iter().take_while(|&other| *other != value).count() as c_int
}

impl From<rmpi_btl::Header> for Header {
    fn from(rmpi_btl::Header { kind, words }: rmpi_btl::Header) -> Self {
        Self { words, kind }
    }
}

impl From<&Header> for rmpi_btl::Header {
    fn from(&Header { words, kind }: &Header) -> Self {
        Self { kind, words }
    }
}

/// `text` for the other side, up to any zero byte in it.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// The same, to last as long as the process.
pub(crate) fn lasting(text: &str) -> *const c_char {
    c_string(text).into_raw()
}

/// # Safety
/// `text` is null, which counts as empty, or a string.
pub(crate) unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `first` is null, which counts as empty, or the first of `count` items that last for `'a`.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}
