//! The page: the viewer's source and the data, joined into one file.
//!
//! The data is gzip in base64, so no label can be read as markup. It holds the JSON's length in four
//! bytes, the JSON, and then each process's slices. Scripts stay modules, through an import map.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Map, Value, json};

macro_rules! source {
    ($($path:expr),*) => { include_str!(concat!("../../../../viewer/", $($path),*)) };
}

macro_rules! modules {
    ($($name:literal)*) => { &[$(($name, source!("src/", $name, ".js"))),*] };
}

const MODULES: &[(&str, &str)] = modules![
    "arrays" "canvas" "captions" "colours" "curves" "divergence" "dom" "failure" "flame" "lanes" "load"
    "main" "memory" "minimap" "overview" "paint" "ranks" "roofline" "rows" "timeline" "tooltip" "units"
];

pub fn write<'a>(
    data: &Value,
    slices: impl Iterator<Item = &'a [u8]>,
    out: &mut impl Write,
) -> io::Result<()> {
    let address = |(name, text): &(&str, &str)| {
        let url = format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(text));
        (format!("#{name}"), url.into())
    };
    let imports = json!({ "imports": MODULES.iter().map(address).collect::<Map<_, _>>() });
    let page = source!("page.html")
        .replace("/*style*/", source!("style.css"))
        .replace("{\"imports\": {}}", &imports.to_string());
    let (head, tail) = page.split_once("{data}").unwrap_or((&page, ""));

    out.write_all(head.as_bytes())?;
    let text = EncoderWriter::new(&mut *out, &BASE64_STANDARD);
    let mut packed = GzEncoder::new(text, Compression::new(3));
    let json = serde_json::to_vec(data)?;
    packed.write_all(&u32::try_from(json.len()).map_err(io::Error::other)?.to_le_bytes())?;
    packed.write_all(&json)?;
    for bytes in slices {
        packed.write_all(bytes)?;
    }
    packed.finish()?.finish()?;
    out.write_all(tail.as_bytes())
}
