//! An array's element type and shape, from what the agent found. Nothing is guessed.

use crate::array::{Layout, LiveArray};
use crate::dump::DumpedArray;
use crate::element::{Element, Order};

use crate::cpp::{demangle_type, template_arguments};
use crate::shape::GivenShape;

/// Whether it was written as bytes for want of a type.
pub fn is_untyped(array: &DumpedArray) -> bool {
    array.dtype == Element::Uint8
        && array.cpp_type.as_deref().map_or(array.note.is_some(), |it| numbers_in(it).is_none())
}

/// The array as it is in the program. Its `file` is left for the writer to choose.
pub fn of(array: &LiveArray) -> DumpedArray {
    let as_bytes = DumpedArray {
        label: array.label.clone(),
        space: array.space.clone(),
        dtype: Element::Uint8,
        cpp_type: None,
        shape: vec![array.bytes],
        order: Order::C,
        bytes: array.bytes,
        whole: true,
        padding: 0,
        unwritten: Vec::new(),
        note: None,
        last_writer: None,
        file: String::new(),
    };
    let noted = |note: &str| DumpedArray { note: Some(note.into()), ..as_bytes.clone() };
    match &array.layout {
        Layout::Declared { element, shape, order } => {
            DumpedArray { dtype: *element, shape: shape.clone(), order: *order, ..as_bytes }
        }
        Layout::Strided(it) => DumpedArray {
            dtype: it.element,
            shape: it.shape.clone(),
            bytes: it.bytes(),
            ..as_bytes
        },
        Layout::View { record_type, length } => of_view(as_bytes, value_type(record_type), *length),
        Layout::DamagedView => noted("its header was overwritten, so its type is unknown"),
        Layout::Headless => noted("a raw allocation, or a View whose whole header was overwritten"),
        Layout::Bytes => as_bytes,
    }
}

fn of_view(as_bytes: DumpedArray, cpp_type: Option<String>, length: Option<u64>) -> DumpedArray {
    let (known, rounded) = (cpp_type.as_deref().and_then(numbers_in), as_bytes.bytes);
    let (dtype, inner) = known.clone().unwrap_or((Element::Uint8, Vec::new()));
    let size = inner.iter().fold(dtype.size(), |size, extent| size.saturating_mul(*extent));
    // The length was found by a search, so it counts only if it agrees with the size.
    let fits = |length: &u64| {
        length.checked_mul(size).is_some_and(|bytes| bytes <= rounded && rounded - bytes < 8)
    };
    let (length, padding) = match length.filter(|_| known.is_some()).filter(fits) {
        Some(length) => (length, 0),
        None if rounded % 8 == 0 && rounded > 0 => {
            (rounded / size, 7 / size * (size / dtype.size()))
        }
        None => (rounded / size, 0),
    };
    let shape = [vec![length], inner].concat();
    DumpedArray { dtype, cpp_type, shape, bytes: length * size, padding, ..as_bytes }
}

/// Gives a flat array the first of the user's shapes that is for its label and fits it.
pub fn with_shape(array: DumpedArray, shapes: &[GivenShape]) -> DumpedArray {
    let matching = || shapes.iter().filter(|it| it.is_for(&array.label));
    let (&[length], Some(first), false) = (&array.shape[..], matching().next(), is_untyped(&array))
    else {
        return array;
    };
    match matching().find(|it| fits(it, &array)) {
        Some(shape) => reshaped(array, &shape.extents, shape.order),
        None => {
            let note = format!("its {length} elements do not fit {}", first.option());
            DumpedArray { note: array.note.clone().or(Some(note)), ..array }
        }
    }
}

pub fn fits(shape: &GivenShape, array: &DumpedArray) -> bool {
    let length = array.bytes / array.dtype.size();
    let lengths = length.saturating_sub(array.padding)..=length;
    shape.is_for(&array.label) && shape.length().is_some_and(|it| lengths.contains(&it))
}

/// The extents hold all of the array but its padding.
pub fn reshaped(array: DumpedArray, extents: &[u64], order: Order) -> DumpedArray {
    let bytes = extents.iter().product::<u64>() * array.dtype.size();
    DumpedArray { shape: extents.to_vec(), order, bytes, padding: 0, ..array }
}

/// The type of the numbers in one element of a View. A `Kokkos::Array` of them has extents too.
pub fn numbers_in(cpp_type: &str) -> Option<(Element, Vec<u64>)> {
    if !["Kokkos::Array<", "std::array<"].iter().any(|it| cpp_type.starts_with(it)) {
        return Some((element(cpp_type)?, Vec::new()));
    }
    let arguments = template_arguments(cpp_type);
    let extent = arguments.get(1)?.trim_matches(|it: char| !it.is_ascii_digit());
    let (element, inner) = numbers_in(arguments.first()?)?;
    Some((element, [vec![extent.parse().ok().filter(|it| *it > 0)?], inner].concat()))
}

/// What a parameter such as `float const*` points to, if that is numbers. Bytes can be anything.
pub fn pointed_to(cpp_type: &str) -> Option<Element> {
    let pointer = cpp_type.trim_end_matches(" restrict").trim_end_matches(" const");
    let pointee =
        pointer.strip_suffix('*')?.trim_end_matches(" volatile").trim_end_matches(" const");
    element(pointee).or_else(|| in_vector(pointee)).filter(|it| it.size() > 1)
}

/// Of CUDA's `float3` and its kin. Vectors of integers often only carry other data in wide loads.
fn in_vector(cpp_type: &str) -> Option<Element> {
    let vector = cpp_type.trim_end_matches("_16a").trim_end_matches("_32a");
    let number = vector.strip_suffix(['2', '3', '4'])?;
    ["float", "double", "__half", "__nv_bfloat16"].contains(&number).then(|| element(number))?
}

/// `T` in `SharedAllocationRecord<Space, ViewValueFunctor<Device, T>>`, and in its variants.
fn value_type(record_type: &str) -> Option<String> {
    // A newer compiler writes `_Float16` in a way that the demangler does not know.
    let record = demangle_type(&record_type.replace("DF16_", "Dh"))?;
    let functor = *template_arguments(&record).get(1)?;
    let arguments = template_arguments(functor);
    (functor.contains("ViewValueFunctor"))
        .then(|| Some(arguments.get(1)?.trim_end_matches(" const").into()))?
}

fn element(cpp_type: &str) -> Option<Element> {
    use Element::*;
    let name = cpp_type
        .trim_start_matches("Kokkos::")
        .trim_start_matches("std::")
        .trim_start_matches("__1::");
    Some(match name {
        "bool" => Bool,
        "char" if cfg!(target_arch = "x86_64") => Int8,
        "signed char" => Int8,
        "char" | "unsigned char" | "char8_t" | "byte" => Uint8,
        "short" => Int16,
        "unsigned short" | "char16_t" => Uint16,
        "int" | "wchar_t" => Int32,
        "unsigned int" | "char32_t" => Uint32,
        "long" | "long long" => Int64,
        "unsigned long" | "unsigned long long" => Uint64,
        "half" | "__half" | "_Float16" => Float16,
        "__nv_bfloat16" | "__hip_bfloat16" | "hip_bfloat16" => Bfloat16,
        "float" => Float32,
        "double" => Float64,
        "long double" if cfg!(target_arch = "x86_64") => Float128,
        "complex<float>" => Complex64,
        "complex<double>" => Complex128,
        // Kokkos's `half_t` and `bhalf_t`.
        _ if name.starts_with("Experimental::Impl::floating_point_wrapper<")
            || name.starts_with("Impl::floating_point_wrapper<") =>
        {
            return element(template_arguments(name).first()?);
        }
        _ => return None,
    })
}
