//! Every option of the builders reaches the library, in the right field.
mod common;

use common::{assert_invalid, assert_near, combine, normalized, Random};
use normops::{Activation, Bf16, BlockQ8K, Error, ErrorKind, Grads, Kind, F8E4M3};
use normops::{Norm, Tensor, TensorMut};

type Outcome = Result<(), Error>;

/// Its RMS norm is [0.2, 1.4].
const X: &[f32] = &[1.0, 7.0];

fn rms<'a>() -> Norm<'a> {
    Norm::new(Kind::Rms, Tensor::vector(X), 0.0)
}

/// The two elements of y that a call gives.
fn y_of<'a>(y: &'a mut [f32; 2], norm: &mut Norm<'a>) -> Outcome {
    norm.y(TensorMut::vector(y)).forward()
}

#[test]
fn layer_norm_with_every_operand() -> Outcome {
    let mut random = Random(3);
    let [x, residual, weight, bias] = [60, 60, 20, 20].map(|count| random.values(count));
    let (mut y, mut sum, shape) = ([0.0f64; 60], [0.0f32; 60], [3, 4, 5]);
    let [mut mean, mut variance, mut rstd, mut norm] = [[0.0f64; 3]; 4];
    Norm::new(Kind::Layer, Tensor::new(&x, &shape)?, 0.5)
        .axes(&[1, -1])
        .residual(Tensor::new(&residual, &shape)?)
        .residual_out(TensorMut::new(&mut sum, &shape)?)
        .weight(Tensor::new(&weight, &[4, 5])?)
        .weight_offset(1.0)
        .bias(Tensor::new(&bias, &[1, 4, 5])?)
        .y(TensorMut::new(&mut y, &shape)?)
        .mean(TensorMut::vector(&mut mean))
        .variance(TensorMut::vector(&mut variance))
        .rstd(TensorMut::vector(&mut rstd))
        .norm(TensorMut::vector(&mut norm))
        .forward()?;
    let s = combine(&x, &residual, |x, r| x + r);
    let z = normalized(Kind::Layer, &s, 20, 0.5);
    let weighted = combine(&z, &weight, |z, w| z * (w + 1.0));
    assert_near(&sum, &s, 0.0);
    assert_near(&y, &combine(&weighted, &bias, |v, b| v + b), 1e-12);
    for (row, s) in s.chunks(20).enumerate() {
        let average = s.iter().sum::<f64>() / 20.0;
        let spread = s.iter().map(|s| (s - average).powi(2)).sum::<f64>() / 20.0;
        let root = (spread + 0.5).sqrt();
        let statistics = [mean[row], variance[row], rstd[row], norm[row]];
        assert_near(&statistics, &[average, spread, 1.0 / root, root], 1e-12);
    }
    Ok(())
}

#[test]
fn strided_views_leave_their_gaps_alone() -> Outcome {
    let mut y = [9.0f32; 7];
    Norm::new(
        Kind::L2,
        Tensor::strided(&[3.0f32, 0.0, 4.0, 2.0], 0, &[2, 2], &[1, 2])?,
        0.0,
    )
    .y(TensorMut::strided(&mut y, 5, &[2, 2], &[-4, -1])?)
    .forward()?;
    assert_near(&y, &[1.0, 0.0, 9.0, 9.0, 0.8, 0.6, 9.0], 1e-6);
    Ok(())
}

#[test]
fn outputs_replace_inputs() -> Outcome {
    let (mut x, mut residual) = ([2.0f32, 3.0], [-1.0f32, 4.0]);
    Norm::in_place(Kind::Rms, TensorMut::vector(&mut x), 0.0)
        .residual_in_place(TensorMut::vector(&mut residual))
        .forward()?;
    assert_eq!(residual, X);
    assert_near(&x, &[0.2, 1.4], 1e-6);

    let mut y = [10.0f32, 20.0];
    rms().bias_in_place(TensorMut::vector(&mut y)).forward()?;
    assert_near(&y, &[10.2, 21.4], 1e-6);
    rms().gate_in_place(TensorMut::vector(&mut y)).forward()?;
    assert_near(&y, &[10.2 * 0.2, 21.4 * 1.4], 1e-6);
    Ok(())
}

#[test]
fn flags_change_the_result() -> Outcome {
    let mut y = [0.0; 2];
    y_of(
        &mut y,
        Norm::new(Kind::L2, Tensor::vector(X), 10.0).l2_clamp(),
    )?;
    assert_near(&y, &[0.1, 0.7], 1e-6);

    let halves = [1.0, 7.0].map(Bf16::from_f32);
    y_of(
        &mut y,
        Norm::new(Kind::Rms, Tensor::vector(&halves), 0.0).round_before_weight(),
    )?;
    assert_eq!(y, [0.2, 1.4].map(|z| Bf16::from_f32(z).to_f32()));

    let (residual, mut sum) = ([1.0 / 512.0f32, 0.0], [Bf16::default(); 2]);
    y_of(
        &mut y,
        rms()
            .residual(Tensor::vector(&residual))
            .residual_out(TensorMut::vector(&mut sum))
            .unrounded_sum(),
    )?;
    assert_eq!(sum, halves);
    assert_near(
        &y,
        &normalized(Kind::Rms, &[1.0 + 1.0 / 512.0, 7.0], 2, 0.0),
        1e-6,
    );
    Ok(())
}

#[test]
fn gates_and_activations() -> Outcome {
    let (mut y, gate) = ([0.0; 2], Tensor::vector(&[2.0f32, -1.0]));
    let sigmoid = |t: f64| 1.0 / (1.0 + (-t).exp());
    let silu = |t| t * sigmoid(t);
    y_of(&mut y, rms().activation(Activation::Silu))?;
    assert_near(&y, &[silu(0.2), silu(1.4)], 1e-6);
    y_of(
        &mut y,
        rms()
            .gate(gate)
            .activation(Activation::Silu)
            .activation(Activation::Sigmoid),
    )?;
    assert_near(&y, &[0.2 * sigmoid(2.0), 1.4 * sigmoid(-1.0)], 1e-6);
    y_of(
        &mut y,
        rms().gate(gate).activation(Activation::Silu).gate_first(),
    )?;
    assert_near(
        &y,
        &normalized(Kind::Rms, &[silu(2.0), 7.0 * silu(-1.0)], 2, 0.0),
        1e-6,
    );
    Ok(())
}

#[test]
fn input_bias_relu_and_gelu() -> Outcome {
    let (mut y, input_bias) = ([0.0; 2], Tensor::vector(&[0.0f32, -14.0]));
    for (activation, expected) in [
        (Activation::Relu, [0.2, 0.0]),
        (Activation::Gelu, [0.1158519, -0.1130593]),
        (Activation::GeluTanh, [0.1158514, -0.1132922]),
    ] {
        y_of(&mut y, rms().input_bias(input_bias).activation(activation))?;
        assert_near(&y, &expected, 2e-6);
    }
    Ok(())
}

#[test]
fn rotary() -> Outcome {
    // The RMS of x is 1. The first pair turns a quarter circle, and the second a half.
    let (x, mut y) = ([0.5f32, 1.0, 1.5, 2.0, 0.5, -0.5, 0.0, 0.0], [0.0f32; 8]);
    let (cos, sin) = (&[0.0f32, -1.0], &[1.0f32, 0.0]);
    for (adjacent, start) in [
        (false, [-1.5, -1.0, 0.5, -2.0, 0.5]),
        (true, [-1.0, 0.5, -1.5, -2.0, 0.5]),
    ] {
        let mut norm = Norm::new(Kind::Rms, Tensor::vector(&x), 0.0);
        norm.y(TensorMut::vector(&mut y))
            .rotary(Tensor::vector(cos), Tensor::vector(sin));
        if adjacent {
            norm.rotary_adjacent();
        }
        assert_invalid(norm.forward(), "rotary_cos");
        norm.rotary_dim(4).forward()?;
        assert_eq!(y[..5], start);
    }
    Ok(())
}

#[test]
fn quantized_output() -> Outcome {
    let (mut q, mut scale, mut zero) = ([0i8; 2], [0.0f32], [0i8]);
    rms()
        .q(TensorMut::vector(&mut q))
        .q_scale(TensorMut::vector(&mut scale))
        .q_zero(TensorMut::vector(&mut zero))
        .forward()?;
    assert_eq!((q, zero), ([-92, 127], [-128]));
    assert_near(&scale, &[1.4 / 255.0], 1e-8);

    let (scale, zero) = (Tensor::vector(&[0.1f32]), Tensor::vector(&[5i8]));
    rms()
        .q(TensorMut::vector(&mut q))
        .given_scale(scale, Some(zero))
        .forward()?;
    assert_eq!(q, [7, 19]);

    let mut fp8 = [F8E4M3::default(); 2];
    rms()
        .q(TensorMut::vector(&mut fp8))
        .given_scale(scale, None)
        .forward()?;
    assert_eq!(fp8.map(F8E4M3::to_f32), [2.0, 14.0]);

    let (x, mut blocks) = (X.repeat(256), [BlockQ8K::default(); 2]);
    Norm::new(Kind::Rms, Tensor::new(&x, &[2, 256])?, 0.0)
        .q(TensorMut::new(&mut blocks, &[2, 256])?)
        .forward()?;
    for block in blocks {
        assert_near(&[block.d], &[1.4 / 127.0], 1e-8);
        assert_eq!(block.q[..], [18, 127].repeat(128));
        assert_eq!(block.sums, [8 * (18 + 127); 16]);
    }
    Ok(())
}

#[test]
fn given_statistics_are_read_and_may_be_frozen() -> Outcome {
    let (mut y, mut dy) = ([0.0; 2], [1.0f32, 2.0]);
    let mut norm = Norm::new(Kind::Layer, Tensor::vector(X), 0.0);
    norm.given_stats(Some(Tensor::vector(&[3.0f32])), Tensor::vector(&[4.0f32]));
    y_of(&mut y, &mut norm)?;
    let mut grads = Grads::in_place(TensorMut::vector(&mut dy));
    assert!(norm.backward(&mut grads).is_err());
    norm.backward(grads.frozen_stats())?;
    assert_eq!((y, dy), ([-1.0, 2.0], [0.5, 1.0]));
    Ok(())
}

#[test]
fn gradients_match_finite_differences() -> Outcome {
    let mut random = Random(4);
    let [x, dy, dsum, weight] = [15, 15, 15, 5].map(|count| random.values(count));
    let (mut dx, mut dweight, mut dbias, shape) = ([0.0; 15], [0.0; 5], [0.0; 5], [3, 5]);
    Norm::new(Kind::Layer, Tensor::new(&x, &shape)?, 0.5)
        .weight(Tensor::vector(&weight))
        .backward(
            Grads::new(Tensor::new(&dy, &shape)?)
                .dresidual_out(Tensor::new(&dsum, &shape)?)
                .dx(TensorMut::new::<f64>(&mut dx, &shape)?)
                .dweight(TensorMut::vector::<f64>(&mut dweight))
                .dbias(TensorMut::vector::<f64>(&mut dbias)),
        )?;
    let loss = |inputs: &[f64]| -> f64 {
        let (x, weight, bias) = (&inputs[..15], &inputs[15..20], &inputs[20..]);
        let z = normalized(Kind::Layer, x, 5, 0.5);
        (0..15)
            .map(|i| (z[i] * weight[i % 5] + bias[i % 5]) * dy[i] + x[i] * dsum[i])
            .sum()
    };
    let slope = |index: usize| {
        let [below, above] = [-1e-5, 1e-5].map(|step| {
            let mut inputs = [&x[..], &weight, &[0.0; 5]].concat();
            inputs[index] += step;
            loss(&inputs)
        });
        (above - below) / 2e-5
    };
    let slopes: Vec<_> = (0..25).map(slope).collect();
    assert_near(&[&dx[..], &dweight, &dbias].concat(), &slopes, 1e-7);
    Ok(())
}

#[test]
fn contradictions_are_refused() {
    let (mut y, mut out, given) = ([9.0; 2], [9.0f32], Tensor::vector(&[1.0f32]));
    assert_invalid(y_of(&mut y, rms().axes(&[0; 9])), "axes has 9");
    assert_invalid(
        y_of(&mut y, rms().weight(Tensor::vector(&[1.0f32; 3]))),
        "weight",
    );
    let mut norm = rms();
    norm.given_stats(None, given)
        .variance(TensorMut::vector(&mut out));
    assert_invalid(y_of(&mut y, &mut norm), "given_stats");
    let mut norm = rms();
    norm.q_scale(TensorMut::vector(&mut out))
        .given_scale(given, None);
    assert_invalid(y_of(&mut y, &mut norm), "given_scale");

    let mut grads = Grads::in_place(TensorMut::vector(&mut y));
    let refusal = rms().activation(Activation::Silu).backward(&mut grads);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!((y, out), ([9.0; 2], [9.0]));
}
