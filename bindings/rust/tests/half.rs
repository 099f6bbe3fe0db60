#![cfg(feature = "half")]

use half::{bf16, f16};
use normops::{Kind, Norm, Tensor, TensorMut};

#[test]
fn the_half_crates_types_are_elements() {
    let x = [1.0, 7.0, -7.0, 1.0].map(f16::from_f32);
    let mut y = [f16::default(); 4];
    normops::rms_norm(&x, None, 2, 0.0, &mut y).unwrap();
    assert_eq!(y, [0.2, 1.4, -1.4, 0.2].map(f16::from_f32));

    let mut y = [bf16::default(); 4];
    Norm::new(Kind::Rms, Tensor::vector(&x), 0.0)
        .y(TensorMut::vector(&mut y))
        .forward()
        .unwrap();
    assert_eq!(y, [0.2, 1.4, -1.4, 0.2].map(bf16::from_f32));
}
