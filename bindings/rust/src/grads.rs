use crate::sys::{self, normops_tensor};
use crate::tensor::{pointer, Tensor, TensorMut};
use std::marker::PhantomData;

/// The gradients of [`Norm::backward`](crate::Norm::backward). Each output is optional, and is
/// overwritten.
#[derive(Debug)]
pub struct Grads<'a> {
    flags: u32,
    dy: normops_tensor,
    dresidual_out: Option<normops_tensor>,
    dx: Option<normops_tensor>,
    dweight: Option<normops_tensor>,
    dbias: Option<normops_tensor>,
    slices: PhantomData<&'a mut [u8]>,
}

impl<'a> Grads<'a> {
    /// Starts from the gradient of y, which has x's shape.
    pub fn new(dy: Tensor<'a>) -> Self {
        Self::of(dy.raw, None)
    }

    /// Like [`new`](Self::new), and the gradient of x replaces that of y.
    pub fn in_place(dy: TensorMut<'a>) -> Self {
        Self::of(dy.raw, Some(dy.raw))
    }

    fn of(dy: normops_tensor, dx: Option<normops_tensor>) -> Self {
        Self {
            flags: 0,
            dy,
            dresidual_out: None,
            dx,
            dweight: None,
            dbias: None,
            slices: PhantomData,
        }
    }

    /// Is added to `dx`, which is then the gradient of both inputs of a fused add.
    pub fn dresidual_out(&mut self, dresidual_out: Tensor<'a>) -> &mut Self {
        self.dresidual_out = Some(dresidual_out.raw);
        self
    }

    /// Gets the gradient of x.
    pub fn dx(&mut self, dx: TensorMut<'a>) -> &mut Self {
        self.dx = Some(dx.raw);
        self
    }

    /// Gets the gradient of the weight, whose shape it has.
    pub fn dweight(&mut self, dweight: TensorMut<'a>) -> &mut Self {
        self.dweight = Some(dweight.raw);
        self
    }

    /// Gets the gradient of a bias of this shape.
    pub fn dbias(&mut self, dbias: TensorMut<'a>) -> &mut Self {
        self.dbias = Some(dbias.raw);
        self
    }

    /// Treats [given statistics](crate::Norm::given_stats) as constants, as a frozen batch norm
    /// does. Either option is refused without the other.
    pub fn frozen_stats(&mut self) -> &mut Self {
        self.flags |= sys::NORMOPS_FROZEN_STATS;
        self
    }

    pub(crate) fn raw(&self) -> sys::normops_grads {
        sys::normops_grads {
            struct_size: std::mem::size_of::<sys::normops_grads>() as u32,
            flags: self.flags,
            dy: &self.dy,
            dresidual_out: pointer(&self.dresidual_out),
            dx: pointer(&self.dx),
            dweight: pointer(&self.dweight),
            dbias: pointer(&self.dbias),
        }
    }
}
