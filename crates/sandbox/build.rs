//! Links the supervisor statically, so that it runs in any Linux image of the target's architecture.

use std::{env, error::Error, fs, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=supervisor");

    let program = PathBuf::from(env::var("OUT_DIR")?).join("supervisor");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        // Other systems get the commands that submit and report, and run no trials.
        return Ok(fs::write(program, [])?);
    }

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["supervisor/main.rs", "--edition=2024", "--target", &env::var("TARGET")?]);
    rustc.args([
        "-Ctarget-feature=+crt-static",
        "-Copt-level=2",
        "-Cpanic=abort",
        "-Cstrip=symbols",
        "-Clto",
    ]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    if !rustc.arg("-o").arg(program).status()?.success() {
        return Err(
            "cannot link the supervisor statically: install the static C library (glibc-static)".into()
        );
    }
    Ok(())
}
