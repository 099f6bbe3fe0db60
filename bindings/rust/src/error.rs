use crate::sys;
use std::ffi::CStr;
use std::fmt;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument breaks a rule, as a slice of the wrong length does.
    InvalidArgument,
    /// The library lacks this tier, or this combination of types and options.
    Unsupported,
    /// The backward call could not allocate.
    OutOfMemory,
}

/// A refused call, which has written nothing. Its text names the argument and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::InvalidArgument,
            message: message.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Takes the status of this thread's latest call.
pub(crate) fn check(status: sys::normops_status) -> Result<(), Error> {
    let kind = match status {
        sys::NORMOPS_OK => return Ok(()),
        sys::NORMOPS_UNSUPPORTED => ErrorKind::Unsupported,
        sys::NORMOPS_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::InvalidArgument,
    };
    // SAFETY: the message is never null, and lasts until this thread's next failure.
    let message = unsafe { CStr::from_ptr(sys::normops_last_error()) };
    let message = message.to_string_lossy().into_owned();
    Err(Error { kind, message })
}
