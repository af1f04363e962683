//! Links the supervisor statically, so that it runs in any Linux image of its architecture.
//!
//! The one for another architecture or system is built only where rustup has that architecture's musl target.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

const FLAGS: [&str; 5] =
    ["-Ctarget-feature=+crt-static", "-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols", "-Clto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=supervisor");

    let is_linux = env::var("CARGO_CFG_TARGET_OS")? == "linux";
    for architecture in ARCHITECTURES {
        let program = PathBuf::from(env::var("OUT_DIR")?).join(format!("supervisor-{architecture}"));
        let musl = format!("{architecture}-unknown-linux-musl");

        if is_linux && env::var("CARGO_CFG_TARGET_ARCH")? == architecture {
            build(&env::var("TARGET")?, env::var("RUSTC_LINKER").ok().as_deref(), &program)?;
        } else if is_installed(&musl)? {
            build(&musl, Some("rust-lld"), &program)?;
        } else {
            fs::write(program, [])?;
        }
    }
    Ok(())
}

fn is_installed(target: &str) -> Result<bool, Box<dyn Error>> {
    let printed =
        Command::new(env::var("RUSTC")?).args(["--print=target-libdir", "--target", target]).output()?;
    Ok(Path::new(String::from_utf8(printed.stdout)?.trim()).is_dir())
}

fn build(target: &str, linker: Option<&str>, program: &Path) -> Result<(), Box<dyn Error>> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["supervisor/main.rs", "--edition=2024", "--target", target]).args(FLAGS);
    rustc.args(linker.map(|linker| format!("-Clinker={linker}")));

    if !rustc.arg("-o").arg(program).status()?.success() {
        return Err(format!(
            "cannot link the supervisor for {target}: install the static C library (glibc-static)"
        )
        .into());
    }
    Ok(())
}
