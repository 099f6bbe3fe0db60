//! The tensor call. It is sound because the library can write only what came as a `TensorMut`.

use crate::error::{check, Error};
use crate::executor::{lend, Executor, Threads};
use crate::sys::{self, normops_tensor, NORMOPS_MAX_DIMS};
use crate::tensor::{pointer, Tensor, TensorMut};
use crate::{Grads, Parts};

/// What a row is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `sqrt(avg(x²) + eps)`.
    Rms,
    /// `sqrt(variance + eps)`, once the mean is subtracted.
    Layer,
    /// `sqrt(sum(x²) + eps)`.
    L2,
}

/// A function of the gate, or of the result if there is no gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// `t / (1 + e^-t)`.
    Silu,
    /// `1 / (1 + e^-t)`.
    Sigmoid,
    /// `max(t, 0)`.
    Relu,
    /// `t / 2 (1 + erf(t / sqrt(2)))`.
    Gelu,
    /// `t / 2 (1 + tanh(sqrt(2 / pi) (t + 0.044715 t³)))`.
    GeluTanh,
}

impl Activation {
    fn flag(self) -> u32 {
        match self {
            Self::Silu => sys::NORMOPS_SILU,
            Self::Sigmoid => sys::NORMOPS_SIGMOID,
            Self::Relu => sys::NORMOPS_RELU,
            Self::Gelu => sys::NORMOPS_GELU,
            Self::GeluTanh => sys::NORMOPS_GELU_TANH,
        }
    }
}

type Operand = Option<normops_tensor>;

#[derive(Default)]
struct Operands {
    y: Operand,
    weight: Operand,
    bias: Operand,
    residual: Operand,
    residual_out: Operand,
    mean: Operand,
    variance: Operand,
    rstd: Operand,
    norm: Operand,
    gate: Operand,
    q: Operand,
    q_scale: Operand,
    q_zero: Operand,
    input_bias: Operand,
    rotary_cos: Operand,
    rotary_sin: Operand,
}

/// A norm over any axes, strides and mix of types. Setting an option again replaces it.
///
/// It borrows its slices for as long as it is in use, so none can be read while it may be written:
///
/// ```compile_fail,E0502
/// # use normops::{Kind, Norm, Tensor, TensorMut};
/// let mut data = [1.0f32, 2.0];
/// Norm::new(Kind::Rms, Tensor::vector(&data), 0.0).y(TensorMut::vector(&mut data)).forward();
/// ```
///
/// [`in_place`](Self::in_place) does that:
///
/// ```
/// # use normops::{Kind, Norm, TensorMut};
/// let mut data = [4.0f32, -4.0];
/// Norm::in_place(Kind::Rms, TensorMut::vector(&mut data), 0.0).forward()?;
/// assert_eq!(data, [1.0, -1.0]);
/// # Ok::<(), normops::Error>(())
/// ```
#[must_use = "nothing is computed until `forward` or `backward`"]
pub struct Norm<'a> {
    kind: Kind,
    flags: u32,
    activation: Option<Activation>,
    num_axes: usize,
    axes: [i32; NORMOPS_MAX_DIMS],
    eps: f64,
    weight_offset: f64,
    rotary_dim: usize,
    x: normops_tensor,
    operands: Operands,
    // These two are kept apart from the outputs whose fields they share, as they must never reach
    // the library without the flag that makes it read them.
    given_stats: Option<[Operand; 2]>,
    given_scale: Option<[Operand; 2]>,
    executor: &'a dyn Executor,
}

macro_rules! operands {
    ($($(#[$doc:meta])* $name:ident($view:ident) => $($field:ident),+;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, tensor: $view<'a>) -> &mut Self {
            $(self.operands.$field = Some(tensor.raw);)+
            self
        }
    )*};
}

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident => $flag:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self) -> &mut Self {
            self.flags |= sys::$flag;
            self
        }
    )*};
}

impl<'a> Norm<'a> {
    /// A norm of `x` over its last axis, with no output yet.
    pub fn new(kind: Kind, x: Tensor<'a>, eps: f64) -> Self {
        Self::of(kind, x.raw, None, eps)
    }

    /// Like [`new`](Self::new), and the result replaces `x`.
    pub fn in_place(kind: Kind, x: TensorMut<'a>, eps: f64) -> Self {
        Self::of(kind, x.raw, Some(x.raw), eps)
    }

    fn of(kind: Kind, x: normops_tensor, y: Operand, eps: f64) -> Self {
        Self {
            kind,
            flags: 0,
            activation: None,
            num_axes: 0,
            axes: [0; NORMOPS_MAX_DIMS],
            eps,
            weight_offset: 0.0,
            rotary_dim: 0,
            x,
            operands: Operands {
                y,
                ..Operands::default()
            },
            given_stats: None,
            given_scale: None,
            executor: &Threads(1),
        }
    }

    /// The normalized axes. Negative ones count from the end, and none means the last.
    pub fn axes(&mut self, axes: &[i32]) -> &mut Self {
        self.num_axes = axes.len();
        for (to, &axis) in self.axes.iter_mut().zip(axes) {
            *to = axis;
        }
        self
    }

    /// Is added to the weight. Gemma's is 1.
    pub fn weight_offset(&mut self, offset: f64) -> &mut Self {
        self.weight_offset = offset;
        self
    }

    operands! {
        /// Gets the result, and has x's shape.
        y(TensorMut) => y;
        /// Has the normalized axes' extents, or x's rank with each extent equal to x's or 1.
        weight(Tensor) => weight;
        /// Has any shape that a weight could.
        bias(Tensor) => bias;
        /// Is the bias and gets the result: the add after the norm, as in Gemma 2.
        bias_in_place(TensorMut) => bias, y;
        /// Is added to x before all else, and has any shape that a weight could.
        input_bias(Tensor) => input_bias;
        /// Is added to x before the norm, and has x's shape.
        residual(Tensor) => residual;
        /// Gets `x + input_bias + residual`. The norm is of that sum as rounded to this type.
        residual_out(TensorMut) => residual_out;
        /// Is the residual and gets `x + residual`.
        residual_in_place(TensorMut) => residual, residual_out;
        /// Multiplies the result, after any activation of its own. Has x's rank, with each extent
        /// equal to x's or 1.
        gate(Tensor) => gate;
        /// Is the gate and gets the result.
        gate_in_place(TensorMut) => gate, y;
        /// Gets each row's mean, for [`Kind::Layer`]. Like all statistics, it has x's shape with
        /// the normalized axes dropped, or kept with extent 1.
        mean(TensorMut) => mean;
        /// Gets each row's variance, mean square or, for [`Kind::L2`], sum of squares.
        variance(TensorMut) => variance;
        /// Gets `1 / norm` for each row, or 0 where the norm is 0.
        rstd(TensorMut) => rstd;
        /// Gets what each row is divided by.
        norm(TensorMut) => norm;
        /// Gets the result quantized, and has x's shape. `i8` and [`F8E4M3`](crate::F8E4M3) need
        /// scales; blocks hold their own. Only the last axis may be normalized.
        q(TensorMut) => q;
        /// Gets q's `f32` scales. Has x's shape but for the last extent: the blocks in a row.
        q_scale(TensorMut) => q_scale;
        /// Gets the `i8` zero points of an asymmetric `i8` q, and has the scales' shape.
        q_zero(TensorMut) => q_zero;
    }

    flags! {
        /// For [`Kind::L2`]: divides by `max(sqrt(sum(x²)), eps)`, as PyTorch does.
        l2_clamp => NORMOPS_L2_CLAMP;
        /// Rounds to the narrower of x's and y's types before the weight, as Llama does.
        round_before_weight => NORMOPS_ROUND_BEFORE_WEIGHT;
        /// The gate multiplies x before the residual and the norm, instead of the result.
        gate_first => NORMOPS_GATE_FIRST;
        /// The norm is of `x + residual` before it is rounded for `residual_out`.
        unrounded_sum => NORMOPS_UNROUNDED_SUM;
        /// A rotated pair is two neighbours, as in GPT-J, instead of one element of each half.
        rotary_adjacent => NORMOPS_ROTARY_ADJACENT;
    }

    /// Applies a function to the gate, or to the result if there is no gate.
    pub fn activation(&mut self, activation: Activation) -> &mut Self {
        self.activation = Some(activation);
        self
    }

    /// Rotates the result in pairs along the last axis, which must be normalized. The tables have
    /// x's rank, one element on that axis for each pair, and other extents equal to x's or 1.
    pub fn rotary(&mut self, cos: Tensor<'a>, sin: Tensor<'a>) -> &mut Self {
        self.operands.rotary_cos = Some(cos.raw);
        self.operands.rotary_sin = Some(sin.raw);
        self
    }

    /// Rotates only that many elements at the start of the last axis. 0 means all of them.
    pub fn rotary_dim(&mut self, elements: usize) -> &mut Self {
        self.rotary_dim = elements;
        self
    }

    /// Reads the statistics instead of computing them. `mean` is for [`Kind::Layer`].
    pub fn given_stats(&mut self, mean: Option<Tensor<'a>>, variance: Tensor<'a>) -> &mut Self {
        self.given_stats = Some([mean.map(|mean| mean.raw), Some(variance.raw)]);
        self
    }

    /// Reads q's scales and zero points instead of computing them. Any extent may be 1.
    pub fn given_scale(&mut self, scale: Tensor<'a>, zero: Option<Tensor<'a>>) -> &mut Self {
        self.given_scale = Some([Some(scale.raw), zero.map(|zero| zero.raw)]);
        self
    }

    /// Splits large calls between threads.
    pub fn executor(&mut self, executor: &'a dyn Executor) -> &mut Self {
        self.executor = executor;
        self
    }

    /// Writes every output.
    pub fn forward(&mut self) -> Result<(), Error> {
        self.call(|args| {
            // SAFETY: every view lies within a borrowed slice, exclusively so if it is written.
            unsafe { sys::normops_forward(args) }
        })
    }

    /// Cuts [`forward`](Self::forward) into `count` parts, for threads that you already have. They
    /// may run in any order or at once, ignore the executor, and together write every output.
    ///
    /// The outputs stay borrowed until the last part is gone:
    ///
    /// ```compile_fail,E0503
    /// # use normops::{Kind, Norm, TensorMut};
    /// let mut data = [1.0f32, 2.0];
    /// let mut norm = Norm::in_place(Kind::Rms, TensorMut::vector(&mut data), 0.0);
    /// let part = norm.parts(1).unwrap().next().unwrap();
    /// let first = data[0];
    /// part.run();
    /// ```
    pub fn parts(&mut self, count: usize) -> Result<Parts<'_>, Error> {
        if count == 0 {
            return Err(Error::invalid("count is 0; a call has at least one part"));
        }
        // SAFETY: the views are as in `forward`, and the parts borrow this norm exclusively.
        Ok(unsafe { Parts::new(self.args()?, count) })
    }

    /// Writes the gradients, and none of this norm's own outputs. After a fused add, x must be the
    /// sum, with no residual or input bias. A gate, an activation, a rotation and q are
    /// unsupported.
    pub fn backward(&self, grads: &mut Grads<'_>) -> Result<(), Error> {
        self.call(|args| {
            // SAFETY: as in `forward`, and the only outputs are those of `grads`.
            unsafe { sys::normops_backward(args, &grads.raw()) }
        })
    }

    fn call(&self, entry: impl FnOnce(&sys::normops_args) -> i32) -> Result<(), Error> {
        let mut args = self.args()?;
        check(lend(self.executor, |executor| {
            args.executor = executor;
            entry(&args)
        }))
    }

    fn args(&self) -> Result<sys::normops_args, Error> {
        if self.num_axes > NORMOPS_MAX_DIMS {
            let cause = format!(
                "axes has {} entries, over {NORMOPS_MAX_DIMS}",
                self.num_axes
            );
            return Err(Error::invalid(cause));
        }
        let operands = &self.operands;
        let mut flags = self.flags | self.activation.map_or(0, Activation::flag);
        let mut choose =
            |given: &Option<[Operand; 2]>, flag, outputs: [&Operand; 2], conflict| match (
                given, outputs,
            ) {
                (None, _) => Ok(outputs.map(pointer)),
                (Some([first, second]), [None, None]) => {
                    flags |= flag;
                    Ok([first, second].map(pointer))
                }
                _ => Err(Error::invalid(conflict)),
            };
        let [mean, variance] = choose(
            &self.given_stats,
            sys::NORMOPS_GIVEN_STATS,
            [&operands.mean, &operands.variance],
            "mean and variance cannot be outputs with given_stats",
        )?;
        let [q_scale, q_zero] = choose(
            &self.given_scale,
            sys::NORMOPS_GIVEN_SCALE,
            [&operands.q_scale, &operands.q_zero],
            "q_scale and q_zero cannot be outputs with given_scale",
        )?;
        Ok(sys::normops_args {
            struct_size: std::mem::size_of::<sys::normops_args>() as u32,
            kind: match self.kind {
                Kind::Rms => sys::NORMOPS_RMS,
                Kind::Layer => sys::NORMOPS_LAYER,
                Kind::L2 => sys::NORMOPS_L2,
            },
            flags,
            num_axes: self.num_axes as i32,
            axes: self.axes,
            eps: self.eps,
            weight_offset: self.weight_offset,
            x: &self.x,
            y: pointer(&operands.y),
            weight: pointer(&operands.weight),
            bias: pointer(&operands.bias),
            residual: pointer(&operands.residual),
            residual_out: pointer(&operands.residual_out),
            mean,
            variance,
            rstd: pointer(&operands.rstd),
            norm: pointer(&operands.norm),
            executor: std::ptr::null(),
            reserved: std::ptr::null(),
            gate: pointer(&operands.gate),
            q: pointer(&operands.q),
            q_scale,
            q_zero,
            input_bias: pointer(&operands.input_bias),
            rotary_cos: pointer(&operands.rotary_cos),
            rotary_sin: pointer(&operands.rotary_sin),
            rotary_dim: i64::try_from(self.rotary_dim).unwrap_or(i64::MAX),
        })
    }
}
