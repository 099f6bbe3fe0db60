mod common;

use common::Random;
use normops::{ErrorKind, Kind, Norm, Tensor, TensorMut};
use std::thread;

/// In place, where a part that ran twice or never would show. With 0 parts it is one call.
fn normalize(shape: [usize; 2], given: bool, parts: usize) -> Vec<f64> {
    let mut x = Random(3).values(shape[0] * shape[1]);
    let variance = vec![9.0f32; shape[0]];
    let mut norm = Norm::in_place(Kind::Rms, TensorMut::new(&mut x, &shape).unwrap(), 0.1);
    if given {
        norm.given_stats(None, Tensor::vector(&variance));
    }
    if parts == 0 {
        norm.forward().unwrap();
    } else {
        thread::scope(|scope| {
            for part in norm.parts(parts).unwrap() {
                scope.spawn(|| part.run().unwrap());
            }
        });
    }
    x
}

/// One test, as the tier is the whole process's.
#[test]
fn parts_do_what_forward_does_and_hold_the_tier() {
    for (shape, given) in [([37, 100], false), ([2, 100], false), ([1, 99999], true)] {
        assert!(normalize(shape, given, 5) == normalize(shape, given, 0));
    }

    let mut x = [1.0f32, 2.0];
    let mut norm = Norm::in_place(Kind::Rms, TensorMut::vector(&mut x), -1.0);
    assert_eq!(
        norm.parts(0).err().unwrap().kind(),
        ErrorKind::InvalidArgument
    );
    let part = norm.parts(2).unwrap().last().unwrap();
    assert!(normops::set_isa(None)
        .unwrap_err()
        .to_string()
        .contains("parts"));
    assert!(part.run().unwrap_err().to_string().contains("eps"));
    normops::set_isa(None).unwrap();
}
