mod common;

use common::Random;
use normops::{Executor, Grads, Kind, Norm, Tensor, TensorMut, Threads};
use std::cell::Cell;
use std::panic::{catch_unwind, AssertUnwindSafe};

const SHAPE: [usize; 2] = [512, 512];

/// In place, where a task that ran twice or never would show.
fn forward_and_backward(executor: &dyn Executor) -> [Vec<f64>; 3] {
    let mut random = Random(5);
    let [mut y, mut dx, mut dbias] = [512, 512, 1].map(|rows| random.values(rows * 512));
    let weight = random.values(512);
    let mut norm = Norm::in_place(Kind::Layer, TensorMut::new(&mut y, &SHAPE).unwrap(), 0.1);
    norm.weight(Tensor::vector(&weight))
        .executor(executor)
        .forward()
        .unwrap();
    let mut grads = Grads::in_place(TensorMut::new(&mut dx, &SHAPE).unwrap());
    norm.backward(grads.dbias(TensorMut::vector(&mut dbias)))
        .unwrap();
    [y, dx, dbias]
}

struct Custom {
    run: fn(&(dyn Fn() + Sync)),
    was_used: Cell<bool>,
}

impl Custom {
    fn new(run: fn(&(dyn Fn() + Sync))) -> Self {
        let was_used = Cell::new(false);
        Self { run, was_used }
    }
}

impl Executor for Custom {
    fn threads(&self) -> usize {
        4
    }

    fn run(&self, work: &(dyn Fn() + Sync)) {
        self.was_used.set(true);
        (self.run)(work);
    }
}

#[test]
fn any_executor_gives_the_same_bits() {
    let alone = forward_and_backward(&Threads(0));
    assert!(forward_and_backward(&Threads(3)) == alone);
    let (idle, eager) = (
        Custom::new(|_| ()),
        Custom::new(|work| Threads(9).run(work)),
    );
    for executor in [idle, eager] {
        assert!(forward_and_backward(&executor) == alone);
        assert!(executor.was_used.get());
    }
}

#[test]
fn an_executors_panic_reaches_the_caller() {
    let executor = Custom::new(|_| panic!("no threads"));
    let panic = catch_unwind(AssertUnwindSafe(|| forward_and_backward(&executor))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"no threads"));
}
