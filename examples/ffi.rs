//! Calls normops from Rust: rustc ffi.rs -L "$(pkg-config --variable=libdir normops)"
use std::ffi::CStr;
use std::os::raw::{c_char, c_void};

const NORMOPS_OK: i32 = 0;
const NORMOPS_F32: i32 = 1;

#[link(name = "normops")]
extern "C" {
    fn normops_last_error() -> *const c_char;
    fn normops_rms_norm(
        dtype: i32,
        rows: usize,
        cols: usize,
        x: *const c_void,
        weight: *const c_void,
        eps: f64,
        y: *mut c_void,
    ) -> i32;
}

/// Normalizes in place each row of `x`, whose rows are as long as `weight`.
fn rms_norm(x: &mut [f32], weight: &[f32], eps: f64) -> Result<(), String> {
    let cols = weight.len();
    if cols == 0 || x.len() % cols != 0 {
        return Err("x is not made of rows as long as weight".into());
    }
    let rows = x.len() / cols;
    let data = x.as_mut_ptr().cast::<c_void>();
    let weight = weight.as_ptr().cast();
    // SAFETY: the sizes describe the two slices, and normops keeps no pointer to either.
    match unsafe { normops_rms_norm(NORMOPS_F32, rows, cols, data, weight, eps, data) } {
        NORMOPS_OK => Ok(()),
        // SAFETY: the message is never NULL, and lasts until this thread's next failure.
        _ => Err(unsafe { CStr::from_ptr(normops_last_error()) }
            .to_string_lossy()
            .into_owned()),
    }
}

fn main() -> Result<(), String> {
    let mut x = [1.0, 7.0];
    rms_norm(&mut x, &[1.0, 2.0], 0.0)?;
    println!("{:?}", x);
    assert!((x[0] - 0.2).abs() < 1e-6 && (x[1] - 2.8).abs() < 1e-6);

    let refusal = rms_norm(&mut x, &[1.0, 2.0], -1.0).unwrap_err();
    println!("refused: {}", refusal);
    assert!(refusal.contains("eps"));
    Ok(())
}
