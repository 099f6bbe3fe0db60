//! A forward call in parts, for hosts whose every thread enters the operator.

use crate::error::{check, Error};
use crate::sys;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How many calls have parts alive. Which elements a part writes may depend on the tier, so that
/// must not change among the parts of one call.
static CALLS_IN_PARTS: Mutex<usize> = Mutex::new(0);

pub(crate) fn calls_in_parts() -> MutexGuard<'static, usize> {
    CALLS_IN_PARTS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}

struct Call<'a> {
    args: sys::normops_args,
    parts: usize,
    norm: PhantomData<&'a mut ()>,
}

// SAFETY: `args` points into a `Norm` that stays exclusively borrowed, and has no executor.
unsafe impl Send for Call<'_> {}
// SAFETY: the library lets different parts run at once, and each `Part` runs at most once.
unsafe impl Sync for Call<'_> {}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        *calls_in_parts() -= 1;
    }
}

/// Yields each part of a call once. See [`Norm::parts`](crate::Norm::parts).
#[must_use = "nothing is computed until each part is run"]
pub struct Parts<'a> {
    call: Arc<Call<'a>>,
    left: Range<usize>,
}

/// One share of a forward call, to be run on any thread.
#[must_use = "nothing is computed until `run`"]
pub struct Part<'a> {
    call: Arc<Call<'a>>,
    index: usize,
}

impl Parts<'_> {
    /// # Safety
    /// `args` must be valid, and nothing else may use its outputs, while any of the parts lives.
    pub(crate) unsafe fn new(args: sys::normops_args, parts: usize) -> Self {
        *calls_in_parts() += 1;
        let norm = PhantomData;
        Self {
            call: Arc::new(Call { args, parts, norm }),
            left: 0..parts,
        }
    }
}

impl<'a> Iterator for Parts<'a> {
    type Item = Part<'a>;

    fn next(&mut self) -> Option<Part<'a>> {
        let index = self.left.next()?;
        let call = Arc::clone(&self.call);
        Some(Part { call, index })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Parts<'_> {}

impl Part<'_> {
    /// Writes this part's share of every output. Each part of a bad call refuses it.
    pub fn run(self) -> Result<(), Error> {
        // SAFETY: as `Parts::new` requires, and no other `Part` has this index.
        check(unsafe { sys::normops_forward_part(&self.call.args, self.index, self.call.parts) })
    }
}
