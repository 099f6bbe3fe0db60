//! Has the C compiler check `sys` against the header: values, types, offsets and sizes.

use normops::sys::*;
use std::io::Write;
use std::mem::{align_of, size_of, MaybeUninit};
use std::os::raw::{c_char, c_void};
use std::process::{Command, Stdio};

const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/native/include");

/// A Rust type's spelling in C.
trait InC {
    fn name() -> String;
}

macro_rules! spellings {
    ($($type:ty => $name:literal),*) => {$(
        impl InC for $type {
            fn name() -> String {
                $name.into()
            }
        }
    )*};
}

spellings! {
    () => "void", c_void => "void", c_char => "char", i32 => "int32_t", u32 => "uint32_t",
    i64 => "int64_t", usize => "size_t", f64 => "double", normops_tensor => "normops_tensor",
    normops_executor => "normops_executor", normops_args => "normops_args",
    normops_grads => "normops_grads"
}

impl<T: InC> InC for *const T {
    fn name() -> String {
        format!("{} const *", T::name())
    }
}

impl<T: InC> InC for *mut T {
    fn name() -> String {
        format!("{} *", T::name())
    }
}

impl<T: InC, const N: usize> InC for [T; N] {
    fn name() -> String {
        format!("{}[{N}]", T::name())
    }
}

impl InC for Option<normops_parallel_for> {
    fn name() -> String {
        normops_parallel_for::name()
    }
}

macro_rules! function_spellings {
    ($($first:ident $($rest:ident)*)?) => {
        impl<R: InC, $($first: InC, $($rest: InC),*)?> InC
            for unsafe extern "C" fn($($first, $($rest),*)?) -> R
        {
            fn name() -> String {
                let list: &[String] = &[$($first::name(), $($rest::name()),*)?];
                let list = if list.is_empty() { "void".into() } else { list.join(", ") };
                format!("__typeof__({} (*)({list}))", R::name())
            }
        }
        $(function_spellings!($($rest)*);)?
    };
}

function_spellings!(A B C D E F G H);

fn has_type<T: InC>(expression: &str, _: *const T) -> String {
    format!(
        "__builtin_types_compatible_p(__typeof__({expression}), {})",
        T::name()
    )
}

macro_rules! constants {
    ($($name:ident)*) => {
        vec![$(format!("{} == {}", stringify!($name), $name)),*]
    };
}

macro_rules! functions {
    ($($name:ident $arguments:tt)*) => {
        vec![$({
            let pointer: unsafe extern "C" fn $arguments -> _ = $name;
            has_type(concat!("&", stringify!($name)), &pointer)
        }),*]
    };
}

macro_rules! layout {
    ($type:ident: $($field:ident)*) => {{
        let _lists_every_field = |$type { $($field: _),* }| ();
        let (name, value) = (stringify!($type), MaybeUninit::<$type>::uninit());
        let mut claims = vec![
            format!("sizeof({name}) == {}", size_of::<$type>()),
            format!("_Alignof({name}) == {}", align_of::<$type>()),
        ];
        $(
            // SAFETY: this takes an address within `value`, and reads nothing.
            let field = unsafe { std::ptr::addr_of!((*value.as_ptr()).$field) };
            let offset = field as usize - value.as_ptr() as usize;
            claims.push(format!("offsetof({name}, {}) == {offset}", stringify!($field)));
            claims.push(has_type(&format!("(({name} *)0)->{}", stringify!($field)), field));
        )*
        claims
    }};
}

fn claims() -> Vec<String> {
    [
        constants! {
            NORMOPS_OK NORMOPS_INVALID_ARGUMENT NORMOPS_UNSUPPORTED NORMOPS_OUT_OF_MEMORY
            NORMOPS_F32 NORMOPS_F16 NORMOPS_BF16 NORMOPS_F64 NORMOPS_I8 NORMOPS_F8_E4M3
            NORMOPS_Q8_0 NORMOPS_Q8_K NORMOPS_RMS NORMOPS_LAYER NORMOPS_L2 NORMOPS_L2_CLAMP
            NORMOPS_ROUND_BEFORE_WEIGHT NORMOPS_GIVEN_STATS NORMOPS_SILU NORMOPS_SIGMOID
            NORMOPS_GATE_FIRST NORMOPS_UNROUNDED_SUM NORMOPS_GIVEN_SCALE NORMOPS_FROZEN_STATS
            NORMOPS_RELU NORMOPS_GELU NORMOPS_GELU_TANH NORMOPS_ROTARY_ADJACENT NORMOPS_MAX_DIMS
        },
        functions! {
            normops_version() normops_isa() normops_set_isa(_) normops_last_error()
            normops_rms_norm(_, _, _, _, _, _, _) normops_fused_add_rms_norm(_, _, _, _, _, _, _)
            normops_layer_norm(_, _, _, _, _, _, _, _) normops_l2_norm(_, _, _, _, _, _)
            normops_forward(_) normops_forward_part(_, _, _) normops_backward(_, _)
        },
        layout!(normops_tensor: data dtype ndim shape strides),
        layout!(normops_executor: parallel_for context threads),
        layout!(normops_grads: struct_size flags dy dresidual_out dx dweight dbias),
        layout! {
            normops_args: struct_size kind flags num_axes axes eps weight_offset x y weight bias
            residual residual_out mean variance rstd norm executor reserved gate q q_scale q_zero
            input_bias rotary_cos rotary_sin rotary_dim
        },
    ]
    .concat()
}

fn compiles(claims: &[String]) -> Result<(), String> {
    let mut compiler = Command::new("cc")
        .args(["-std=c11", "-fsyntax-only", "-I", INCLUDE, "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut source = String::from("#include <normops.h>\n");
    source.extend(
        claims
            .iter()
            .map(|claim| format!("_Static_assert({claim}, {claim:?});\n")),
    );
    compiler
        .stdin
        .take()
        .unwrap()
        .write_all(source.as_bytes())
        .unwrap();
    let output = compiler.wait_with_output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr).into_owned();
    output.status.success().then_some(()).ok_or(complaint)
}

#[test]
fn every_declaration_matches_the_header() {
    assert_eq!(compiles(&claims()), Ok(()));
    assert!(compiles(&[has_type("((normops_args *)0)->eps", &0i64)]).is_err());
}

#[test]
fn nothing_in_the_header_is_missing() {
    let header = std::fs::read_to_string(format!("{INCLUDE}/normops.h")).unwrap();
    let words: Vec<_> = header
        .split([' ', '\n', '('])
        .filter(|w| !w.is_empty())
        .collect();
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let (claims, mut found) = (claims().concat(), 0);
    for window in words.windows(3) {
        let claim = match *window {
            ["#define", name, value] if is_number(value) => format!("{name} =="),
            [_, "NORMOPS_CALL" | "*NORMOPS_CALL", name] if name.starts_with("normops_") => {
                format!("&{name})")
            }
            _ => continue,
        };
        assert!(claims.contains(&claim), "{window:?} is not checked");
        found += 1;
    }
    assert!(found >= 36);
}

#[test]
fn the_crate_has_the_librarys_version() {
    assert_eq!(normops::version(), env!("CARGO_PKG_VERSION"));
}
