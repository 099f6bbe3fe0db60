//! Builds the C library with CMake, unless `NORMOPS_LIB_DIR` holds one, and links it statically.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let library = match setting("NORMOPS_LIB_DIR") {
        Some(folder) => {
            println!("cargo:rerun-if-changed={folder}/libnormops.a");
            PathBuf::from(folder)
        }
        None => build(),
    };
    println!("cargo:rustc-link-search=native={}", library.display());
    println!("cargo:rustc-link-lib=static=normops");
}

fn setting(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn from_cargo(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn build() -> PathBuf {
    let source = Path::new(&from_cargo("CARGO_MANIFEST_DIR")).join("../..");
    assert!(
        source.join("include/normops.h").exists(),
        "this copy of the crate lacks the C sources: set NORMOPS_LIB_DIR to libnormops.a's folder"
    );
    for input in ["CMakeLists.txt", "cmake", "include", "src"] {
        println!("cargo:rerun-if-changed={}", source.join(input).display());
    }

    let tools = ["CC", "CMAKE_TOOLCHAIN_FILE", "CFLAGS"].map(setting);
    assert!(
        from_cargo("TARGET") == from_cargo("HOST") || tools[0].is_some() || tools[1].is_some(),
        "a cross build needs CC or CMAKE_TOOLCHAIN_FILE"
    );

    let out = PathBuf::from(from_cargo("OUT_DIR"));
    let (folder, library) = (out.join("build"), out.join("lib"));
    // CMake reads those settings only while it has no cache.
    std::fs::remove_file(folder.join("CMakeCache.txt")).ok();
    run(Command::new("cmake")
        .arg("-S")
        .arg(&source)
        .arg("-B")
        .arg(&folder)
        .args(["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_TESTING=OFF"])
        // An installed cpu_features could be one more library to link.
        .arg("-DNORMOPS_USE_DEPENDENCIES=OFF")
        .arg(format!(
            "-DCMAKE_ARCHIVE_OUTPUT_DIRECTORY_RELEASE={}",
            library.display()
        )));
    run(Command::new("cmake")
        .arg("--build")
        .arg(&folder)
        .args(["--config", "Release", "--target", "normops_static"])
        .args(["--parallel", &from_cargo("NUM_JOBS")]));
    library
}

fn run(command: &mut Command) {
    let status = command
        .status()
        .unwrap_or_else(|error| panic!("normops needs CMake, which did not start: {error}"));
    assert!(status.success(), "{command:?} failed");
}
