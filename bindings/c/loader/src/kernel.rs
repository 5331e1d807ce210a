//! The few system calls that the library makes.

use core::ffi::{c_char, c_int};

const O_CLOEXEC: c_int = 0o2_000_000;

#[cfg(target_arch = "x86_64")]
mod calls {
    use core::ffi::{c_char, c_int};

    unsafe fn call(number: usize, [first, second, third]: [usize; 3]) -> isize {
        let result;
        // SAFETY: the caller passes what the system call takes.
        unsafe {
            core::arch::asm!("syscall", inlateout("rax") number => result, in("rdi") first, in("rsi") second,
                in("rdx") third, lateout("rcx") _, lateout("r11") _, options(nostack));
        }
        result
    }

    macro_rules! calls {
        ($($name:ident($($argument:ident: $type:ty),*) $(+ $unused:literal)* = $number:literal;)*) => {
            $(pub unsafe fn $name($($argument: $type),*) -> isize {
                // SAFETY: as for the C library's function of this name.
                unsafe { call($number, [$($argument as usize),* $(, $unused)*]) }
            })*
        };
    }

    calls! {
        write(file: c_int, text: *const c_char, length: usize) = 1;
        open(path: *const c_char, flags: c_int) + 0 = 2;
        close(file: c_int) + 0 + 0 = 3;
        readlink(path: *const c_char, target: *mut c_char, room: usize) = 89;
        _exit(status: c_int) + 0 + 0 = 231;
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod calls {
    use core::ffi::{c_char, c_int};

    unsafe extern "C" {
        pub fn write(file: c_int, text: *const c_char, length: usize) -> isize;
        pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
        pub fn close(file: c_int) -> c_int;
        pub fn readlink(path: *const c_char, target: *mut c_char, room: usize) -> isize;
        pub fn _exit(status: c_int);
    }
}

/// A file that is open for reading.
pub struct File(u32);

impl File {
    /// `path` ends in a zero.
    pub unsafe fn open(path: *const c_char) -> Option<Self> {
        // SAFETY: the caller's promise.
        u32::try_from(unsafe { calls::open(path, O_CLOEXEC) }).ok().map(Self)
    }

    pub fn number(&self) -> u32 {
        self.0
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: this owns the descriptor.
        unsafe { calls::close(self.0 as c_int) };
    }
}

/// Stores where the link `path` leads in the `room` bytes at `target`, and gives its length.
pub unsafe fn read_link(path: *const c_char, target: *mut c_char, room: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    usize::try_from(unsafe { calls::readlink(path, target, room) }).ok()
}

/// Says the `length` bytes at `text`, and ends the process.
pub unsafe fn fail(text: *const c_char, length: usize) -> ! {
    // SAFETY: the caller's promise, and `_exit` does not return.
    unsafe {
        calls::write(2, text, length);
        calls::_exit(1);
        core::hint::unreachable_unchecked()
    }
}
