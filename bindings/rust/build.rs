//! Compiles the C library, unless `NORMOPS_LIB_DIR` holds one, and links it statically.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

fn main() {
    match setting("NORMOPS_LIB_DIR") {
        Some(folder) => {
            println!("cargo:rerun-if-changed={folder}/libnormops.a");
            println!("cargo:rustc-link-search=native={folder}");
            println!("cargo:rustc-link-lib=static=normops");
        }
        None => build(),
    }
}

fn setting(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn from_cargo(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The folder with `include` and `src`. A package has copies of them in `native`. A checkout has
/// links there, which are only text files where Git makes no links.
fn source_root() -> PathBuf {
    let manifest = PathBuf::from(from_cargo("CARGO_MANIFEST_DIR"));
    [manifest.join("native"), manifest.join("../..")]
        .into_iter()
        .find(|root| root.join("include/normops.h").exists())
        .expect("this copy of the crate lacks the C sources: set NORMOPS_LIB_DIR")
}

fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder).expect("the C sources cannot be listed") {
        let path = entry.expect("the C sources cannot be listed").path();
        if path.is_dir() {
            sources.extend(sources_in(&path));
        } else if path.extension() == Some("c".as_ref()) {
            sources.push(path);
        }
    }
    sources.sort();
    sources
}

fn configure(root: &Path) -> cc::Build {
    let mut build = cc::Build::new();
    build
        .include(root.join("include"))
        .include(root.join("src"));
    build.opt_level(2).debug(false).warnings(false);
    if let Some(tiers) = setting("NORMOPS_TIERS") {
        build.define("NORMOPS_TIERS", tiers.as_str());
    }
    // Microsoft's own compiler lacks the vector extensions. clang-cl has its ABI.
    if build.get_compiler().path().file_stem() == Some("cl".as_ref()) {
        build.compiler("clang-cl");
    }
    // MinGW's GCC spills AVX registers with aligned moves to a stack that is not aligned for them.
    let unaligned_moves = "-Wa,-muse-unaligned-vector-move";
    if from_cargo("CARGO_CFG_TARGET_OS") == "windows"
        && build.get_compiler().is_like_gnu()
        && build.is_flag_supported(unaligned_moves).unwrap_or(false)
    {
        build.flag(unaligned_moves);
        build.define("NORMOPS_UNALIGNED_VECTOR_MOVES", None);
    }
    build
}

/// These go after the user's CFLAGS, which `cc` itself would put last. The library's results need
/// each operation to round as written, and rustc cannot link GCC's link-time objects.
fn final_flags(compiler: &cc::Tool) -> Vec<String> {
    let mut flags = vec!["-O2", "-fno-fast-math", "-ffp-contract=off", "-fno-lto"];
    flags.push("-fno-math-errno");
    if from_cargo("CARGO_CFG_TARGET_ARCH") == "x86" {
        flags.extend(["-msse2", "-mfpmath=sse"]);
    }
    let prefix = if compiler.is_like_msvc() {
        "/clang:"
    } else {
        ""
    };
    flags.iter().map(|flag| format!("{prefix}{flag}")).collect()
}

fn build() {
    let root = source_root();
    for input in ["include", "src"] {
        println!("cargo:rerun-if-changed={}", root.join(input).display());
    }
    let target = from_cargo("TARGET");
    for name in ["CC", "CFLAGS", "AR"] {
        let spellings = [
            format!("{name}_{target}"),
            format!("{name}_{}", target.replace('-', "_")),
            format!("TARGET_{name}"),
            format!("HOST_{name}"),
            name.to_string(),
        ];
        for spelling in spellings {
            println!("cargo:rerun-if-env-changed={spelling}");
        }
    }

    let mut build = configure(&root);
    let compiler = build.get_compiler();
    let flags = final_flags(&compiler);
    let out = PathBuf::from(from_cargo("OUT_DIR"));
    let sources = sources_in(&root.join("src"));
    let object_of = |source: &Path| out.join(source.file_name().unwrap()).with_extension("o");
    let waiting = Mutex::new(sources.iter());
    let compile_next = || {
        let source = waiting.lock().unwrap().next()?;
        let mut command = compiler.to_command();
        command
            .args(&flags)
            .arg("-c")
            .arg("-o")
            .arg(object_of(source));
        // clang-cl would take a path that starts with a slash for an option.
        command
            .args(compiler.is_like_msvc().then_some("--"))
            .arg(source);
        let status = command
            .status()
            .unwrap_or_else(|error| panic!("{:?} did not start: {error}", compiler.path()));
        assert!(status.success(), "{command:?} failed");
        Some(())
    };
    thread::scope(|scope| {
        for _ in 0..from_cargo("NUM_JOBS").parse().unwrap_or(1) {
            scope.spawn(|| while compile_next().is_some() {});
        }
    });
    for source in &sources {
        build.object(object_of(source));
    }
    build.compile("normops");
}
