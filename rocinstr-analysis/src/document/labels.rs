//! Cuts a C++ kernel's name to the words that tell it apart, as in `vectorized_elementwise<add, bf16>`.

use rocinstr_core::symbol::short_name;
use std::collections::{BTreeMap, HashMap};

/// A name no longer than this is readable as it is.
const SHORT: usize = 40;
/// The most words for what a kernel does; its element type comes after them.
const MOST_OPERATIONS: usize = 2;

/// Words that template libraries put in nearly every name.
const FILLERS: &str = "a array b binary bool calculator char const cuda false func functor gpu hip impl int \
    kernel launch list long metadata nocast offset op operator short signed t template traits trivial true \
    unary unsigned void wrapper";
const ELEMENT_TYPES: [(&str, &str); 5] = [
    ("bf16", "BFloat16 __nv_bfloat16 bfloat16_t hip_bfloat16 __hip_bfloat16 __bf16"),
    ("f16", "Half __half half half_t _Float16"),
    ("f32", "float"),
    ("f64", "double"),
    ("f8", "Float8_e4m3fn Float8_e5m2 __nv_fp8_e4m3 __nv_fp8_e5m2 float_e4m3_t float_e5m2_t"),
];

/// A label for each long C++ name. No two are alike, and none is another of the names.
pub fn labels<'a>(names: impl Iterator<Item = &'a str> + Clone) -> HashMap<String, String> {
    let is_cpp = |name: &str| {
        name.len() > SHORT && name.ends_with(')') && !short_name(name).contains(['<', '`'])
    };
    let mut alike = BTreeMap::<String, Vec<Name>>::new();
    for name in names.clone().filter(|name| is_cpp(name)).map(Name::new) {
        alike.entry(name.label(None)).or_default().push(name);
    }
    let mut taken: HashMap<String, usize> = names.map(|name| (name.to_owned(), 1)).collect();
    let mut labels = HashMap::new();
    for group in alike.values() {
        let differs =
            |at: &usize| group.iter().any(|it| it.words.get(*at) != group[0].words.get(*at));
        let places = 0..group.iter().map(|it| it.words.len()).max().unwrap_or(0);
        let first_difference = places.into_iter().find(differs);
        for name in group {
            let label = name.label(first_difference.and_then(|at| name.words.get(at).copied()));
            let count = taken.entry(label.clone()).or_default();
            *count += 1;
            labels.insert(
                name.full.to_owned(),
                if *count == 1 { label } else { format!("{label} #{count}") },
            );
        }
    }
    labels
}

struct Name<'a> {
    full: &'a str,
    /// The function, without its namespaces.
    base: &'a str,
    /// The names and numbers in its template arguments.
    words: Vec<&'a str>,
}

impl<'a> Name<'a> {
    fn new(full: &'a str) -> Self {
        let path = short_name(full);
        let base = path.rsplit("::").next().unwrap_or(path);
        let after = full.find(path).map_or("", |at| &full[at + path.len()..]);
        Self { full, base: base.strip_suffix("_kernel").unwrap_or(base), words: words(after) }
    }

    fn label(&self, extra: Option<&str>) -> String {
        let element_type = |word: &str| {
            ELEMENT_TYPES
                .iter()
                .find(|(_, all)| all.split(' ').any(|it| it == word))
                .map(|(short, _)| short.to_string())
        };
        let mut shown = Vec::new();
        for word in self.words.iter().filter(|word| element_type(word).is_none()) {
            let gist = gist(word);
            if shown.len() < MOST_OPERATIONS
                && !self.base.to_lowercase().contains(&gist)
                && !shown.contains(&gist)
            {
                shown.push(gist);
            }
        }
        // Failing the arguments, a lambda's parameter has it.
        let others = self
            .full
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|_| !self.words.is_empty());
        shown.extend(self.words.iter().copied().chain(others).find_map(element_type));
        shown.extend(extra.map(|word| element_type(word).unwrap_or_else(|| word.to_owned())));
        match shown.is_empty() {
            true => self.base.to_owned(),
            false => format!("{}<{}>", self.base, shown.join(", ")),
        }
    }
}

/// The words of a template's arguments, without namespaces, parameter lists, casts or lambdas.
fn words(arguments: &str) -> Vec<&str> {
    let (mut words, mut angles, mut brackets) = (Vec::new(), 0u32, 0u32);
    let mut rest = arguments;
    while let Some(next) = rest.chars().next().filter(|next| angles > 0 || *next == '<') {
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(length.max(next.len_utf8()));
        match next {
            '(' | '{' => brackets += 1,
            ')' | '}' => brackets = brackets.saturating_sub(1),
            _ if brackets > 0 => {}
            '<' => angles += 1,
            '>' => angles -= 1,
            _ if length > 0 && !rest.starts_with("::") => words.push(word),
            _ => {}
        }
    }
    words
}

/// What is left of `CUDAFunctor_add` or `MulFunctor` without the fillers: `add`, `mul`. It may be empty.
fn gist(word: &str) -> String {
    let (letters, mut spaced) = (Vec::from_iter(word.chars()), String::new());
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: Option<usize>| {
            at.and_then(|at| letters.get(at)).is_some_and(|it| it.is_lowercase())
        };
        if letter.is_uppercase() && (is_lower(at.checked_sub(1)) || is_lower(Some(at + 1))) {
            spaced.push('_');
        }
        spaced.extend(letter.to_lowercase());
    }
    let is_filler = |part: &&str| {
        part.chars().all(|c| c.is_ascii_digit()) || FILLERS.split_whitespace().any(|it| it == *part)
    };
    spaced.split('_').filter(|part| !is_filler(part)).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labelled(names: &[&str]) -> Vec<String> {
        let labels = labels(names.iter().copied());
        names
            .iter()
            .map(|name| labels.get(*name).map_or(*name, String::as_str).to_owned())
            .collect()
    }

    fn elementwise(width: u32, functor: &str) -> String {
        format!(
            "at::native::vectorized_elementwise_kernel<{width}, at::native::{functor}, \
             std::array<char*, (unsigned long)3> >(int, at::native::{functor})"
        )
    }

    #[test]
    fn a_label_has_the_operation_and_the_element_type() {
        let add = elementwise(8, "CUDAFunctor_add<c10::BFloat16>");
        let mul = elementwise(
            4,
            "AUnaryFunctor<float, float, at::native::binary_internal::MulFunctor<float> >",
        );
        let pow = elementwise(
            4,
            "(anonymous namespace)::pow_kernel_impl<float>(at::TensorIteratorBase&)::{lambda(float)#1}",
        );
        assert_eq!(
            labelled(&[&add, &mul, &pow, "gemm<float>(float*, int)"]),
            [
                "vectorized_elementwise<add, bf16>",
                "vectorized_elementwise<mul, f32>",
                "vectorized_elementwise<pow, f32>",
                "gemm<float>(float*, int)"
            ]
        );
    }

    #[test]
    fn different_names_get_different_labels() {
        let [narrow, wide] = [4, 8].map(|width| elementwise(width, "FillFunctor<float>"));
        let overload = wide.replace("(int,", "(long,");
        let labels = ["<fill, f32, 4>", "<fill, f32, 8>", "<fill, f32, 8> #2"];
        assert_eq!(
            labelled(&[&narrow, &wide, &overload]),
            labels.map(|it| format!("vectorized_elementwise{it}"))
        );
    }
}
