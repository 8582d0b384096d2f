//! Reading C++ names: of kernels, and of the types that tell what a View holds.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

pub fn demangle(symbol: &str) -> Option<String> {
    demangle_with(symbol, DemangleOptions::new())
}

/// Without parameters and return type.
pub fn demangle_name(symbol: &str) -> Option<String> {
    demangle_with(symbol, DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> Option<String> {
    let symbol = symbol.starts_with("_Z").then_some(symbol)?;
    let parsed = Symbol::new_with_options(symbol.as_bytes(), &limits(symbol)).ok()?;
    write(&parsed, symbol.len(), options)
}

/// Where the demangler fails inside some templates' arguments, it reads them again in another way, so
/// each of those around the place doubles its work. Each also takes five levels of its recursion.
fn limits(symbol: &str) -> ParseOptions {
    const MOST_DOUBLINGS: u32 = 12;
    let starts = symbol.match_indices('S').filter(|(at, _)| !symbol[..*at].ends_with('N'));
    let mut doubling = starts.filter(|(at, _)| is_read_twice(&symbol.as_bytes()[at + 1..]));
    let has_too_many = doubling.nth(MOST_DOUBLINGS as usize).is_some();
    ParseOptions::default().recursion_limit(if has_too_many { 5 * MOST_DOUBLINGS + 4 } else { 200 })
}

/// A template of `std`, or one that was named before: `St5tupleI`, `SaI` or `S0_I`, without the `S`.
fn is_read_twice(rest: &[u8]) -> bool {
    let name_length = match rest {
        [b't', name @ ..] => match name.iter().take_while(|it| it.is_ascii_digit()).count() {
            // An operator has two letters.
            0 => return name.iter().take(3).any(|it| *it == b'I'),
            digits => str::from_utf8(&name[..digits])
                .ok()
                .and_then(|it| it.parse::<u16>().ok())
                .map_or(0, |length| 1 + digits + usize::from(length)),
        },
        _ => {
            1 + rest.iter().take(8).take_while(|it| matches!(it, b'0'..=b'9' | b'A'..=b'Z')).count()
        }
    };
    rest.get(name_length) == Some(&b'I')
}

fn write(parsed: &Symbol<&[u8]>, length: usize, options: DemangleOptions) -> Option<String> {
    let options = options.recursion_limit(300);
    let mut out = Bounded { text: String::new(), most: (1024 * length).min(4 << 20) };
    parsed.structured_demangle(&mut out, &options).ok().map(|()| out.text)
}

/// As much as can be read of a symbol that [`demangle`] refuses. What the demangler does not know is
/// mostly an `enable_if` in the signature, which comes after the name.
pub fn demangle_start(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix("_Z")?;
    let name = || {
        let (parsed, _) = Symbol::with_tail_and_options(symbol.as_bytes(), &limits(symbol)).ok()?;
        write(&parsed, symbol.len(), DemangleOptions::new().no_params().no_return_type())
    };
    name().or_else(|| outer_names(rest))
}

/// The namespaces, classes and function up to the first template argument.
fn outer_names(mangled: &str) -> Option<String> {
    let mut rest = mangled.trim_start_matches('Z');
    let is_nested = rest.starts_with('N');
    rest = rest.trim_start_matches(['N', 'V', 'K', 'R', 'O']);
    let mut names = Vec::new();
    if let Some(after) = rest.strip_prefix("St") {
        (names, rest) = (vec!["std"], after);
    }
    loop {
        rest = rest.trim_start_matches('L');
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let Some((name, after)) = digits.parse().ok().and_then(|it| after.split_at_checked(it))
        else {
            break;
        };
        names.extend(Some(name).filter(|it| !it.starts_with("_GLOBAL__N")));
        rest = if is_nested { after } else { "" };
    }
    Some(names.join("::")).filter(|it| !it.is_empty())
}

/// A symbol refers back to its own parts, so each few bytes can double the name.
struct Bounded {
    text: String,
    most: usize,
}

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> std::fmt::Result {
        self.text.push_str(more);
        if self.text.len() <= self.most { Ok(()) } else { Err(std::fmt::Error) }
    }
}

pub fn demangle_type(name: &str) -> Option<String> {
    // Labels such as "a", "Pi" and "5point" are valid mangled types too, where "4Step" is hardly a label.
    let name = name.strip_prefix('*').unwrap_or(name);
    let is_plausible = match name.as_bytes() {
        [b'N' | b'Z', _, _, _, _, ..] | [b'1'..=b'9', b'0'..=b'9', ..] => true,
        [b'1'..=b'9', b'A'..=b'Z', b'a'..=b'z', ..] | [b'1'..=b'9', .., b'I', _, b'E'] => true,
        [b'1'..=b'9', rest @ .., b'E'] => rest.len() > 9,
        _ => false,
    };
    let demangled = demangle(&format!("_ZTS{}", is_plausible.then_some(name)?))?;
    demangled.strip_prefix("typeinfo name for ").map(String::from)
}

/// The text outside all brackets, with each lambda as the word `lambda` and its number. `None` if
/// the brackets do not pair up.
pub fn outside_brackets(name: &str) -> Option<String> {
    let name = name.replace("operator()", "operator").replace("->", "");
    let (mut outside, mut depth, mut opened_at) = (String::new(), 0usize, 0);
    for (at, character) in name.char_indices() {
        match character {
            '<' | '(' | '{' | '[' => {
                opened_at = if depth == 0 { at } else { opened_at };
                depth += 1;
            }
            '>' | ')' | '}' | ']' => {
                depth = depth.checked_sub(1)?;
                let inside = &name[opened_at + 1..at];
                if depth == 0 && inside.starts_with("lambda") && outside.ends_with("::") {
                    outside.push_str("lambda");
                    outside.push_str(inside.rfind('#').map_or("", |at| &inside[at..]));
                }
            }
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
    }
    (depth == 0).then_some(outside)
}

/// `A` and `B<C, D>` for `Name<A, B<C, D>>`.
pub fn template_arguments(name: &str) -> Vec<&str> {
    let Some((_, list)) = name.strip_suffix('>').and_then(|name| name.split_once('<')) else {
        return Vec::new();
    };
    split_list(list)
}

/// `int` and `A<B, C>*` for `void f<T>(int, A<B, C>*)`.
pub fn parameter_types(function: &str) -> Vec<&str> {
    let Some(inside) = function.strip_suffix(')') else { return Vec::new() };
    let mut depth = 0;
    let opening = inside.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth < 0
    });
    opening.map(|at| &inside[at + 1..]).filter(|it| !it.is_empty()).map_or(Vec::new(), split_list)
}

fn split_list(list: &str) -> Vec<&str> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, byte) in list.bytes().chain([b',']).enumerate() {
        match byte {
            b'>' if list[..at].ends_with('-') => {}
            b'<' | b'(' | b'{' | b'[' => depth += 1,
            b'>' | b')' | b'}' | b']' if depth == 0 => break,
            b'>' | b')' | b'}' | b']' => depth -= 1,
            b',' if depth == 0 => {
                arguments.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    arguments
}

/// A GPU's function goes by its whole name, or by that without its arguments, or its namespaces too.
pub fn function_names(whole: &str) -> [String; 3] {
    let outside = outside_brackets(whole).unwrap_or_default();
    let qualified = outside.rsplit(' ').next().unwrap_or_default();
    [whole, qualified, qualified.rsplit(':').next().unwrap_or_default()].map(String::from)
}

pub fn function_matches(glob: &str, whole: &str) -> bool {
    function_names(whole).iter().any(|it| crate::text::glob_matches(glob.as_bytes(), it.as_bytes()))
}
