//! Lends Rust's threads to the library.

use crate::sys;
use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Threads for [`Norm::executor`](crate::Norm::executor). Results have the same bits with any.
///
/// With Rayon, `run` is `rayon::broadcast(|_| work())`.
pub trait Executor {
    /// How many threads `run` uses. With 0 or 1, it is never called.
    fn threads(&self) -> usize;

    /// Calls `work` once on each thread. Those calls share out the tasks, and the caller does any
    /// that are left, so the result is right however often `work` is called.
    fn run(&self, work: &(dyn Fn() + Sync));
}

/// That many threads, the caller included, started anew for each call. Starting one takes tens of
/// microseconds: for short calls, implement [`Executor`] over a pool.
#[derive(Clone, Copy, Debug)]
pub struct Threads(pub usize);

impl Executor for Threads {
    fn threads(&self) -> usize {
        self.0
    }

    fn run(&self, work: &(dyn Fn() + Sync)) {
        thread::scope(|scope| {
            for _ in 1..self.0 {
                if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                    break; // the other threads take its share
                }
            }
            work();
        });
    }
}

struct Context<'a> {
    executor: &'a dyn Executor,
    /// A panic must not unwind through C, so it waits here.
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

struct Tasks {
    task: sys::normops_task,
    arg: *mut c_void,
    count: usize,
    next: AtomicUsize,
}

// SAFETY: the library lets any threads run different tasks at once.
unsafe impl Sync for Tasks {}

impl Tasks {
    fn take(&self) -> Option<usize> {
        let mut index = self.next.load(Ordering::Relaxed);
        while index < self.count {
            let order = Ordering::Relaxed;
            match self.next.compare_exchange(index, index + 1, order, order) {
                Ok(_) => return Some(index),
                Err(current) => index = current,
            }
        }
        None
    }

    fn run_remaining(&self) {
        while let Some(index) = self.take() {
            // SAFETY: each index below the count is taken once, before `parallel_for` returns.
            unsafe { (self.task)(self.arg, index) }
        }
    }
}

unsafe extern "C" fn parallel_for(
    context: *mut c_void,
    task: sys::normops_task,
    arg: *mut c_void,
    count: usize,
) {
    // SAFETY: this is the context that `lend` keeps for the length of the call.
    let context = unsafe { &*context.cast::<Context>() };
    let tasks = Tasks {
        task,
        arg,
        count,
        next: AtomicUsize::new(0),
    };
    let run = AssertUnwindSafe(|| context.executor.run(&|| tasks.run_remaining()));
    let panic = context.panic.take();
    context
        .panic
        .set(panic.or_else(|| panic::catch_unwind(run).err()));
    tasks.run_remaining();
}

/// Makes a call with the executor in C's form, then passes on any panic of the executor's.
pub(crate) fn lend(
    executor: &dyn Executor,
    call: impl FnOnce(&sys::normops_executor) -> sys::normops_status,
) -> sys::normops_status {
    let context = Context {
        executor,
        panic: Cell::new(None),
    };
    let status = call(&sys::normops_executor {
        parallel_for: Some(parallel_for),
        context: &context as *const Context as *mut c_void,
        threads: executor.threads(),
    });
    match context.panic.take() {
        Some(panic) => panic::resume_unwind(panic),
        None => status,
    }
}
