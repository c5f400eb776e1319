//! Kernel symbols, for people.

use std::fmt;

/// A symbol that would be longer stays mangled: each level of a template can double its name.
const LONGEST_NAME: usize = 256 << 10;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() < LONGEST_NAME).then(|| self.0.push_str(text)).ok_or(fmt::Error)
    }
}

/// A C++ or Rust symbol as its source has it; any other as it is. AMD's `.kd` suffix is dropped.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    let rust = || rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    // Without the prefix, a plain `f` would come out as the type `float`.
    let cpp = || {
        let parsed = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
        let (mut name, options) = (Bounded(String::new()), cpp_demangle::DemangleOptions::new());
        parsed.structured_demangle(&mut name, &options.no_return_type()).ok().map(|()| name.0)
    };
    rust().or_else(cpp).unwrap_or_else(|| symbol.to_owned())
}

/// A demangled name without its template arguments and parameters.
pub fn short_name(name: &str) -> &str {
    const ANONYMOUS: &str = "(anonymous namespace)::";
    let name = name.strip_prefix(ANONYMOUS).unwrap_or(name);
    let mut brackets = name.match_indices(['<', '(']).map(|(at, _)| at);
    let end = brackets.find(|&at| !name[at..].starts_with(ANONYMOUS));
    end.filter(|&end| end > 0).map_or(name, |end| &name[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_of_each_language() {
        assert_eq!(demangle("_Z3addIfEvPT_i.kd"), "add<float>(float*, int)");
        assert_eq!(demangle("_ZN7kernels3add17h0123456789abcdefE"), "kernels::add");
        assert_eq!(demangle("f"), "f");
        assert_eq!(short_name("ops::add<float>(float*, int)"), "ops::add");
        let private = "at::native::(anonymous namespace)::softmax";
        assert_eq!(short_name(&format!("{private}<float>(float*)")), private);
    }
}
