//! Which format each harness means by the name of one of its parsers.

use super::LogFormat;

impl LogFormat {
    /// The format that SWE-bench reads under this name, such as `parse_log_flask`, for any instance.
    pub fn named(name: &str) -> Option<Self> {
        Self::new(match name.trim_start_matches("parse_log_") {
            "astroid" | "flask" | "marshmallow" | "pvlib" | "pyvista" | "sqlfluff" | "xarray" => "pytest",
            "pydicom" | "pylint" | "requests" => "pytest_options",
            "astropy" | "scikit" | "sphinx" => "pytest_v2",
            "carbon" | "react_pdf" => "jest_files",
            other => other,
        })
    }

    /// The same for one instance, since some repositories changed their test runner.
    pub fn of_swe_bench(name: &str, instance_id: &str, version: &str) -> Option<Self> {
        let number = instance_id.rsplit('-').next().unwrap_or_default();
        Self::named(match (name.trim_start_matches("parse_log_"), version, number) {
            ("jekyll", _, "8047" | "8167" | "9141") => "minitest",
            ("jekyll", _, "8761" | "8771") => "cucumber",
            ("immutable_js", _, "2005") => "jest_json",
            ("immutable_js", _, "2006") => "jest",
            ("next", "1.27", _) => "next_cypress",
            ("next", ..) => "next_karma",
            ("lighthouse", "9.5" | "10.0" | "10.2", _) => "lighthouse_mocha",
            ("lighthouse", ..) if version.parse::<f64>().ok()? >= 3.0 => "jest_files",
            ("lighthouse", ..) => "lighthouse_json",
            (other, ..) => other,
        })
    }

    /// The format that SWE-smith reads with the function of this name.
    pub fn of_smith(name: &str) -> Option<Self> {
        Self::new(&format!("smith_{}", name.trim_start_matches("parse_log_")))
    }

    /// The format that SWE-rebench reads under this name.
    pub fn of_rebench(name: &str) -> Option<Self> {
        Self::new(&format!("rebench_v1_{}", name.trim_start_matches("parse_log_")))
    }

    /// The format that SWE-rebench V2 reads under this name. Where it has none of its own, it has SWE-bench's.
    pub fn of_rebench_v2(name: &str) -> Option<Self> {
        let short =
            ["parse_logs_", "parse_log_", "parse_"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let short = match short? {
            "lue_nvim" => "lua_nvim",
            "sbt" => "junit",
            "ocaml_v5" => "ocaml_v4",
            "jest" => "smith_jest",
            other => other,
        };
        Self::new(&format!("rebench_{short}")).or_else(|| Self::new(short))
    }
}
