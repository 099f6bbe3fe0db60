mod common;

use common::{assert_invalid, Random};
use normops::{BlockQ8_0, Kind, Norm, Tensor, TensorMut};

#[test]
fn a_strided_view_is_accepted_exactly_if_every_element_is_in_the_slice() {
    let (mut random, mut data, mut accepted) = (Random(2), [0.0f32; 40], 0);
    for _ in 0..20_000 {
        let (axes, offset, length) = (random.below(4), random.below(42), random.below(41));
        let shape: Vec<_> = (0..axes).map(|_| random.below(5)).collect();
        let strides: Vec<_> = (0..axes).map(|_| random.below(21) as isize - 10).collect();
        let mut elements = vec![offset as isize];
        for (&extent, &stride) in shape.iter().zip(&strides) {
            let along = |start| (0..extent as isize).map(move |index| start + index * stride);
            elements = elements.into_iter().flat_map(along).collect();
        }
        let inside = elements.iter().all(|at| (0..length as isize).contains(at));
        let data = &mut data[..length];
        assert_eq!(
            Tensor::strided(data, offset, &shape, &strides).is_ok(),
            inside
        );
        assert_eq!(
            TensorMut::strided(data, offset, &shape, &strides).is_ok(),
            inside
        );
        accepted += usize::from(inside);
    }
    assert!((5_000..15_000).contains(&accepted));
}

#[test]
fn sizes_that_wrap_around_are_refused() {
    let (data, half) = ([0.0f32; 4], 1 << (usize::BITS / 2));
    assert_invalid(Tensor::new(&data[..0], &[half, half]), "does not match");
    assert_invalid(
        Tensor::new(&data, &[4, usize::MAX / 4 + 2]),
        "does not match",
    );
    assert_invalid(Tensor::new(&data, &[usize::MAX, usize::MAX, 4]), "shape");
    assert_invalid(Tensor::strided(&data, usize::MAX, &[2], &[1]), "outside");
    for stride in [isize::MIN, isize::MAX] {
        assert_invalid(Tensor::strided(&data, 2, &[3], &[stride]), "outside");
        let huge = [isize::MAX as usize; 8];
        assert_invalid(Tensor::strided(&data, 0, &huge, &[stride; 8]), "outside");
    }
}

#[test]
fn a_shape_must_fit_the_slice_and_the_strides() {
    let data = [0.0f32; 6];
    assert_invalid(
        Tensor::new(&data, &[2, 2]),
        "[2, 2] does not match a slice of 6",
    );
    assert_invalid(
        Tensor::new(&data, &[2, 4]),
        "[2, 4] does not match a slice of 6",
    );
    assert_invalid(Tensor::new(&data[..1], &[1; 9]), "more than 8 axes");
    assert_invalid(
        Tensor::strided(&data, 0, &[1; 9], &[1; 9]),
        "more than 8 axes",
    );
    assert_invalid(Tensor::strided(&data, 0, &[2, 3], &[3]), "one stride");
}

#[test]
fn blocks_are_counted_in_elements() {
    let mut blocks = [BlockQ8_0::default(); 2];
    assert_invalid(TensorMut::new(&mut blocks, &[2]), "a slice of 64");
    assert_invalid(
        TensorMut::strided(&mut blocks, 1, &[32], &[1]),
        "inside a block",
    );
    assert_invalid(TensorMut::strided(&mut blocks, 32, &[64], &[1]), "outside");
    let second = TensorMut::strided(&mut blocks, 32, &[32], &[1]).unwrap();
    Norm::new(Kind::Rms, Tensor::vector(&[2.0f32; 32]), 0.0)
        .q(second)
        .forward()
        .unwrap();
    assert_eq!(blocks.map(|block| block.q), [[0; 32], [127; 32]]);
}

#[test]
fn an_output_that_overlaps_itself_is_refused() {
    let mut data = [1.0f32; 6];
    let x = TensorMut::strided(&mut data, 0, &[2, 4], &[2, 1]).unwrap();
    assert_invalid(Norm::in_place(Kind::L2, x, 0.0).forward(), "y");
    assert_eq!(data, [1.0; 6]);
}
