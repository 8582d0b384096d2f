//! Where an OpenMP construct is in the program. It has no label, so that is what its row is named for.

use serde::{Deserialize, Serialize};

use crate::log::record::Text;

/// The text of a site, in six parts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Construct {
    /// Such as `enter data`. Empty where the row's kind says it all.
    pub what: String,
    pub origin: Origin,
    /// If the compiler left no name: a file of the program, and addresses in it, as its symbols
    /// count them, from the most telling to the least. They are in hexadecimal, with commas.
    pub module: String,
    pub addresses: String,
}

/// What is unknown is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub function: String,
    pub file: String,
    pub line: String,
}

impl Origin {
    /// From `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`, which may go on. The function is mangled.
    pub fn of_kernel(name: &str) -> Option<Self> {
        let (function, rest) =
            name.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?.rsplit_once("_l")?;
        let line = rest.chars().take_while(char::is_ascii_digit).collect();
        Some(Self { function: function.into(), file: String::new(), line })
    }
}

impl Construct {
    pub fn read(text: Text) -> Self {
        let [what, function, file, line, module, addresses] = text.parts();
        Self { what, origin: Origin { function, file, line }, module, addresses }
    }

    pub fn parts(&self) -> [&[u8]; 6] {
        let Origin { function, file, line } = &self.origin;
        [&self.what, function, file, line, &self.module, &self.addresses]
            .map(|part| part.as_bytes())
    }

    /// What its origin is kept under, once that has been looked up.
    pub fn key(&self) -> String {
        format!("{}@{}", self.module, self.addresses)
    }

    /// `relax (heat.c:41)`, or as much of that as is known.
    pub fn name(&self) -> String {
        let Origin { function, line, .. } = &self.origin;
        let first_address = self.addresses.split(',').next().unwrap_or_default();
        let function = match (function.as_str(), self.module.as_str()) {
            ("", "") => "(unknown)".into(),
            ("", module) => format!("{}+0x{first_address}", last_part(module)),
            (function, _) => function.into(),
        };
        let place = self.location().or_else(|| (!line.is_empty()).then(|| format!("line {line}")));
        let what = if self.what.is_empty() { String::new() } else { format!("{}: ", self.what) };
        what + &function + &place.map_or(String::new(), |place| format!(" ({place})"))
    }

    pub fn location(&self) -> Option<String> {
        let Origin { file, line, .. } = &self.origin;
        (!file.is_empty() && !line.is_empty()).then(|| format!("{}:{line}", last_part(file)))
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
