//! Symbols that programs built for a vendor's MPI bind beside MPI's functions. The leaves export them with these macros.

/// Exports a predefined attribute callback as a real function.
#[macro_export]
macro_rules! predefined_callback {
    (DUP $symbol:ident) => {
        $crate::predefined_callback!(true $symbol);
    };
    (COPY $symbol:ident) => {
        $crate::predefined_callback!(false $symbol);
    };
    (DELETE $symbol:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(_object: usize, _key: i32, _value: usize, _state: usize) -> i32 {
            0
        }
    };
    ($keeps:literal $symbol:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(_: usize, _: i32, _: usize, value: usize, copy: *mut usize, flag: *mut i32) -> i32 {
            // SAFETY: the standard has the caller pass its variables.
            unsafe {
                if $keeps {
                    copy.write(value);
                }
                flag.write($keeps.into());
            }
            0
        }
    };
}

/// Exports what both vendors' libraries have, and the named functions that ask whether a kind of GPU is supported.
#[macro_export]
macro_rules! vendor_symbols {
    ($($query:ident),*) => {
        // The Fortran libraries set these when they are loaded.
        $crate::vendor_symbols!(@null MPI_F_STATUS_IGNORE MPI_F_STATUSES_IGNORE);
        $crate::vendor_symbols!(@null MPI_F08_STATUS_IGNORE MPI_F08_STATUSES_IGNORE);

        /// Tells the audit library that this is not the vendor's own.
        #[unsafe(no_mangle)]
        static RMPI_LIBRARY: u8 = 0;

        $(#[unsafe(no_mangle)]
        extern "C" fn $query() -> i32 {
            0
        })*
    };
    (@null $($variable:ident)*) => {
        $(#[unsafe(no_mangle)]
        static mut $variable: usize = 0;)*
    };
}

/// Exports functions of an extension that programs bind when they are loaded, and do not call. A call ends the job.
#[macro_export]
macro_rules! bound_but_absent {
    ($extension:literal: $($symbol:ident),+ $(,)?) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $symbol() -> ! {
            $crate::vendor::absent($extension, stringify!($symbol))
        })+
    };
}

#[doc(hidden)]
pub fn absent(extension: &str, symbol: &str) -> ! {
    rmpi_runtime::life::abort(1, &format!("the program called {symbol}, and rmpi does not have {extension}"))
}
