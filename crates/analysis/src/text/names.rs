//! C++ names, shortened to what tells them apart. A label that a person wrote is left as it is.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
pub use wakeline_format::cpp::demangle;
use wakeline_format::cpp::{demangle_type, outside_brackets, template_arguments};

use super::libraries;

/// How many of the words that set a name apart from its namesakes are shown.
const TELLING_WORDS: usize = 3;

/// How many namesakes a name is held against, so that the work grows in line with their number.
const RIVALS: usize = 64;

/// A short form of each name. Two names may still get the same one.
pub fn shorten(names: &[&str]) -> Vec<String> {
    let types: Vec<_> = names.iter().map(|name| as_cpp(name)).collect();
    let cores: Vec<_> = types
        .iter()
        .map(|full| full.as_deref().map(|it| purpose(it).unwrap_or_else(|| core(it))))
        .collect();
    let mut namesakes = HashMap::<&str, BTreeSet<&str>>::default();
    for (full, core) in types.iter().flatten().zip(cores.iter().flatten()) {
        namesakes.entry(core).or_default().insert(full);
    }
    let short = |index: usize| match (&types[index], &cores[index]) {
        (Some(full), Some(core)) => match telling_words(full, &namesakes[core.as_str()]) {
            words if words.is_empty() => match wrapped_lambda(full) {
                Some(function) if purpose(full).is_none() => {
                    format!("{core}<{function}>")
                }
                _ => core.clone(),
            },
            words => {
                let (name, remark) = core.split_at(core.find(" (").unwrap_or(core.len()));
                format!("{name}<{}>{remark}", words.join(", "))
            }
        },
        _ => libraries::generated(names[index]).unwrap_or_else(|| {
            names[index].replace("Kokkos::View::initialization [", "View init [")
        }),
    };
    (0..names.len()).map(short).collect()
}

/// For a generic kernel that is given its real work as a template argument.
fn purpose(full: &str) -> Option<String> {
    // Kokkos names a reduction with no label by its own wrapper of the functor.
    let (wrapper, tag) = full.split_at(full.find('/').unwrap_or(full.len()));
    let is_a_reduction =
        wrapper.trim_start_matches("Kokkos::Impl::").starts_with("CombinedFunctorReducer<");
    match template_arguments(wrapper).first() {
        Some(functor) if is_a_reduction => {
            Some(format!("{} (reduction)", core(&format!("{functor}{tag}"))))
        }
        _ => libraries::purpose(full),
    }
}

/// The name as C++ source, if it is a type or a function and not a label.
fn as_cpp(name: &str) -> Option<String> {
    // Kokkos names a kernel with no label by its functor's `typeid`, then a slash and its tag's.
    let demangled: Option<Vec<_>> = name.split('/').map(demangle_type).collect();
    if let Some(parts) = demangled {
        return Some(parts.join("/"));
    }
    let outside = outside_brackets(name).filter(|_| !name.starts_with('<'))?;
    let words = outside.replace(" const", "").replace(":: ", "::").split(' ').count();
    let parameters = name
        .strip_suffix(')')
        .and_then(|name| name.split_once('('))
        .filter(|_| !name.contains(" ("));
    let is_function =
        parameters.is_some_and(|(_, list)| names_types(list)) || name.starts_with("void ");
    // Python has names such as `solve.<locals>.<listcomp>`.
    let is_a_template = name.ends_with('>') && !name.contains(".<");
    let has_syntax = is_function || name.contains("lambda") && name.contains("::") || is_a_template;
    (has_syntax && words <= 1 + usize::from(name.starts_with("void ")) && name.len() > 24)
        .then(|| name.into())
}

/// Whether the text in a name's brackets is a list of types, and not a person's remark.
fn names_types(list: &str) -> bool {
    const BUILT_IN: [&str; 8] =
        ["int", "long", "short", "char", "bool", "float", "double", "unsigned"];
    list.contains(['*', '&', '<'])
        || list.contains("::")
        || words(list).iter().any(|word| BUILT_IN.contains(word))
}

/// The name without its namespaces, arguments and return type. A lambda keeps its function.
fn core(full: &str) -> String {
    let full = &extended_lambda(full).unwrap_or_else(|| full.into());
    let outside = outside_brackets(full).unwrap_or_else(|| full.into()).replace(" const", "");
    let last_part = |path: &str| {
        let parts: Vec<_> = path
            .rsplit(' ')
            .next()
            .unwrap_or(path)
            .split("::")
            .filter(|part| !part.is_empty())
            .collect();
        let named =
            parts.iter().rposition(|part| !part.starts_with("lambda") && *part != "operator");
        parts[named.unwrap_or(0)..].join("::").replace("::operator::", "::")
    };
    outside.split('/').map(last_part).collect::<Vec<_>>().join("/")
}

/// On the host, nvcc puts a wrapper in the place of a `__device__` lambda. The wrapper's tag has the
/// function that the lambda stands in, and its number there.
fn extended_lambda(full: &str) -> Option<String> {
    let (wrapper, rest) = full.split_at(full.find('/').unwrap_or(full.len()));
    let arguments = template_arguments(Some(wrapper).filter(|it| it.starts_with("__nv_"))?);
    let tag = template_arguments(arguments.iter().find(|it| it.starts_with("__nv_dl_"))?);
    let function = tag.get(1)?.trim_start_matches('&');
    let number = tag.last()?.trim_matches(|it: char| !it.is_ascii_digit());
    Some(format!("{}::lambda#{number}{rest}", function_name(function)))
}

/// A generic wrapper says little by itself: the function whose lambda it is given says more.
fn wrapped_lambda(full: &str) -> Option<String> {
    template_arguments(full)
        .into_iter()
        .find_map(|argument| Some(core(argument).split_once("::lambda")?.0.into()))
}

/// The first lambda among a function's template arguments, as `solve::lambda#2`.
pub fn lambda_within(full: &str) -> Option<String> {
    let (before, after) = full.split_once("::{lambda").or_else(|| full.split_once("::<lambda"))?;
    let mut depth = 0;
    let start = before.rfind(|character| {
        depth +=
            i32::from(matches!(character, '>' | ')')) - i32::from(matches!(character, '<' | '('));
        depth < 0 || depth == 0 && character == ','
    });
    let number = after.split_once('}').and_then(|(inside, _)| inside.rsplit_once('#'));
    let number = number.map_or(String::new(), |(_, number)| format!("#{number}"));
    Some(format!(
        "{}::lambda{number}",
        function_name(before[start.map_or(0, |at| at + 1)..].trim())
    ))
}

/// A function with its namespaces and classes, and without its arguments or return type.
pub fn function_name(full: &str) -> String {
    if let Some((scope, sign)) = bracket_operator(full) {
        let name = function_name(&format!("{scope}operator()"));
        return name.strip_suffix("()").map_or(full.into(), |it| format!("{it}{sign}"));
    }
    let Some(outside) = outside_brackets(&full.replace("{{closure}}", "closure")) else {
        return full.into();
    };
    let outside = outside.replace(" const", "").replace("operator ", "operator\u{a0}");
    // An anonymous namespace has gone with its brackets.
    let outside = outside.replace("::::", "::");
    let name = outside.trim_end().rsplit(' ').next().unwrap_or_default().trim_start_matches("::");
    if name.is_empty() {
        full.into()
    } else {
        let is_a_call = name.rsplit(':').next() == Some("operator");
        format!("{name}{}", if is_a_call { "()" } else { "" })
    }
}

/// What comes before the word `operator`, and its sign, if the function is one whose sign has a bracket.
fn bracket_operator(full: &str) -> Option<(&str, &str)> {
    const SIGNS: [&str; 12] =
        ["[]", "->*", "->", "<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "<", ">"];
    let (scope, rest) = full.split_once("operator")?;
    let sign = SIGNS.into_iter().find(|it| rest.starts_with(it))?;
    let is_a_word = !scope.ends_with(|it: char| it.is_alphanumeric() || it == '_');
    let is_last = outside_brackets(&rest[sign.len()..]).is_some_and(|it| !it.contains("::"));
    (is_a_word && is_last).then_some((scope, sign))
}

/// Picks words of `full` one by one, each time the one that the fewest remaining namesakes share.
fn telling_words<'a>(full: &'a str, namesakes: &BTreeSet<&'a str>) -> Vec<&'a str> {
    let own = words(full);
    let mut rivals: Vec<_> = namesakes
        .iter()
        .filter(|other| **other != full)
        .take(RIVALS)
        .map(|other| (*other, HashSet::from_iter(words(other))))
        .collect();
    let mut chosen = Vec::new();
    while !rivals.is_empty() && chosen.len() < TELLING_WORDS {
        let sharers = |word: &str| rivals.iter().filter(|rival| rival.1.contains(word)).count();
        let by_rarity = own.iter().min_by_key(|word| (sharers(word), word.len() < 4));
        let Some(word) =
            by_rarity.filter(|word| sharers(word) < rivals.len()).copied().or_else(|| {
                // The same words in another order: the first place where the two part.
                own.iter()
                    .zip(&words(rivals[0].0))
                    .find(|(own, other)| own != other)
                    .map(|(own, _)| *own)
                    .filter(|_| chosen.is_empty())
            })
        else {
            break;
        };
        rivals.retain(|rival| rival.1.contains(word));
        chosen.push(word);
    }
    chosen
}

fn words(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '#')
        .filter(|word| !word.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{function_name, shorten};

    #[test]
    fn an_anonymous_namespace_leaves_no_trace() {
        assert_eq!(function_name("void* a::(anonymous namespace)::take(int)"), "a::take");
    }

    #[test]
    fn an_operator_keeps_its_sign() {
        for (full, name) in [
            ("std::map<int, float>::operator[](int const&)", "std::map::operator[]"),
            ("Pointer<Cell>::operator->() const", "Pointer::operator->"),
            ("std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"),
            ("operator<(Cell const&, Cell const&)", "operator<"),
            ("Solver<3>::operator()(int) const", "Solver::operator()"),
            ("void apply_operator<float>(int)", "apply_operator"),
        ] {
            assert_eq!(function_name(full), name);
        }
    }

    #[test]
    fn labels_stay_as_they_are() {
        let labels = [
            "a",
            "Pi",
            "2D stencil",
            "Solver::step",
            "Kokkos::View::destruction [temperature]",
            "Kokkos::deep_copy<Cuda>: fence before the copy",
            "temperature_mirror (Host) -> temperature (Cuda)",
            "update the halo cells (west)",
            "</script>",
            "5point",
            "3DFT",
            "Tpetra::CrsMatrix::apply(transpose)",
            "halo_exchange_and_pack(x+)",
        ];
        assert_eq!(shorten(&labels), labels);
    }

    #[test]
    fn a_mangled_functor_or_lambda_becomes_its_own_name() {
        let names =
            ["N4heat6detail7StencilIdLi3EEE", "Z4mainEUliE0_", "N4heat4StepE/N4heat7TagEdgeE"];
        assert_eq!(shorten(&names), ["Stencil", "main::lambda#2", "Step/TagEdge"]);
    }

    #[test]
    fn a_lambda_that_nvcc_has_wrapped_is_named_for_its_function() {
        let names = [
            "18__nv_hdl_wrapper_tILb0ELb0ELb0E11__nv_dl_tagIMN2md3FixIfEEKFviEXadL_ZNKS3_4stepEiEELj2EEFiiEJiEE",
            "17__nv_dl_wrapper_tI27__nv_dl_trailing_return_tagIPFvdEXadL_ZN2md4pushIdEEvT_EEiLj2EEJdEE",
            "18__nv_hdl_wrapper_tILb0ELb1ELb0E11__nv_dl_tagIPFivEXadL_Z4mainEELj1EEFviEJEE/N2md4EdgeE",
            "CombinedFunctorReducer<__nv_hdl_wrapper_t<false, __nv_dl_tag<int (*)(), &md::sum, 3u>, void (int)>, R>",
        ];
        assert_eq!(
            shorten(&names),
            [
                "step::lambda#2",
                "push::lambda#2",
                "main::lambda#1/Edge",
                "sum::lambda#3 (reduction)"
            ]
        );
    }

    #[test]
    fn a_reduction_with_no_label_is_named_for_its_functor() {
        let names = [
            "md::Forces<Kokkos::Cuda, 1>",
            "CombinedFunctorReducer<md::Forces<Kokkos::Cuda, 1>, FunctorAnalysis<REDUCE>::Reducer, void>",
            "Kokkos::Impl::CombinedFunctorReducer<md::Heat<int>, Reducer, void>/md::TagSum<0>",
        ];
        assert_eq!(shorten(&names), ["Forces", "Forces (reduction)", "Heat/TagSum (reduction)"]);
    }

    #[test]
    fn namesakes_keep_what_tells_them_apart() {
        let names = [
            "void at::native::elementwise<4, at::native::Add<float>, std::array<char*, 3> >(int, char*)",
            "void at::native::elementwise<4, at::native::Fill<float>, std::array<char*, 3> >(int, char*)",
            "void at::native::elementwise<4, at::native::Fill<double>, std::array<char*, 3> >(int, char*)",
            "saxpy(int, float, float const*, float*)",
        ];
        assert_eq!(
            shorten(&names),
            ["elementwise<Add>", "elementwise<Fill, float>", "elementwise<double>", "saxpy"]
        );
    }
}
