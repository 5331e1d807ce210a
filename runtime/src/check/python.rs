//! The line of Python that has called mpi4py.

use std::ffi::{CStr, c_char, c_int, c_void};

type Object = *mut c_void;

/// Calls a function of the interpreter's C interface, or returns `None` from the caller if it has no such function.
macro_rules! python {
    ($name:literal($($argument:expr => $of:ty),*) -> $result:ty) => {{
        let function = libc::dlsym(libc::RTLD_DEFAULT, $name.as_ptr());
        std::mem::transmute::<*mut c_void, Option<extern "C" fn($($of),*) -> $result>>(function)?($($argument),*)
    }};
}

/// The file and the line of this thread's innermost frame. mpi4py lets go of the interpreter's lock during a call, so
/// this takes it as the return to Python will.
pub(super) fn line() -> Option<(String, u32)> {
    // SAFETY: the types are those of Python's stable interface, and the lock is held while objects are used.
    unsafe {
        if python!(c"Py_IsInitialized"() -> c_int) == 0 {
            return None;
        }
        let state = python!(c"PyGILState_Ensure"() -> c_int);
        let found = innermost();
        python!(c"PyGILState_Release"(state => c_int) -> ());
        found
    }
}

/// # Safety
/// The thread holds the interpreter's lock.
unsafe fn innermost() -> Option<(String, u32)> {
    // SAFETY: as in `line`. The frame is borrowed, and keeps its code and that code's name alive.
    unsafe {
        // An object may be freed, and so call MPI, while an exception is on its way.
        if !python!(c"PyErr_Occurred"() -> Object).is_null() {
            return None;
        }
        let frame = Some(python!(c"PyEval_GetFrame"() -> Object)).filter(|frame| !frame.is_null())?;
        let line = python!(c"PyFrame_GetLineNumber"(frame => Object) -> c_int);
        let code = python!(c"PyFrame_GetCode"(frame => Object) -> Object);
        let field = c"co_filename".as_ptr();
        let name = python!(c"PyObject_GetAttrString"(code => Object, field => *const c_char) -> Object);
        let text = (!name.is_null()).then(|| Some(python!(c"PyUnicode_AsUTF8"(name => Object) -> *const c_char)));
        let file = text.flatten().filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text).to_string_lossy());
        python!(c"PyErr_Clear"() -> ());
        python!(c"Py_DecRef"(name => Object) -> ());
        python!(c"Py_DecRef"(code => Object) -> ());
        Some((file?.into(), line.try_into().ok()?))
    }
}
