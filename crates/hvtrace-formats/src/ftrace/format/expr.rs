//! The C constant expressions in a print format's tables, such as `0x040 + 14` or `(1UL << 3)`.

/// Deeper nesting than any kernel's, and little enough for any stack.
const DEPTH_LIMIT: u32 = 64;

/// Binary operators, loosest first.
const OPERATORS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/"]];

/// The value of `text`, or `None` if it is not constant: kernels leave some enum names unresolved.
pub(super) fn evaluate(text: &str) -> Option<u64> {
    let mut parser = Parser { rest: text, depth: 0 };
    let value = parser.binary(0)?;
    parser.rest.trim().is_empty().then_some(value)
}

struct Parser<'a> {
    rest: &'a str,
    depth: u32,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, level: usize) -> Option<u64> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.binary(level + 1)?;
            left = match operator {
                "|" => left | right,
                "^" => left ^ right,
                "&" => left & right,
                "<<" => left.checked_shl(right.try_into().ok()?)?,
                ">>" => left.checked_shr(right.try_into().ok()?)?,
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "*" => left.wrapping_mul(right),
                _ => left.checked_div(right)?,
            };
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<u64> {
        if self.depth == DEPTH_LIMIT {
            return None;
        }
        self.depth += 1;
        let value = if self.eat("-") {
            self.unary()?.wrapping_neg()
        } else if self.eat("~") {
            !self.unary()?
        } else if !self.eat("(") {
            self.number()?
        } else if self.rest.trim_start().starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        {
            // A cast. If it was a name instead, what follows fails to parse.
            self.rest = self.rest.split_once(')')?.1;
            self.rest
                .trim_start()
                .starts_with(|c: char| c.is_ascii_digit() || c == '(')
                .then_some(())?;
            self.unary()?
        } else {
            self.binary(0).filter(|_| self.eat(")"))?
        };
        self.depth -= 1;
        Some(value)
    }

    fn number(&mut self) -> Option<u64> {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len());
        let digits = text[..end].trim_end_matches(['u', 'U', 'l', 'L']);
        self.rest = &text[end..];
        match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16).ok(),
            [b'0', ..] => u64::from_str_radix(digits, 8).ok(),
            _ => digits.parse().ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::evaluate;

    #[test]
    fn constants_are_evaluated_as_c_does() {
        assert_eq!(evaluate(" 0x040 + 14"), Some(0x4e));
        assert_eq!(evaluate("-1"), Some(u64::MAX));
        assert_eq!(evaluate("(((0x1 | 0x40) + 1) << 1) - 1"), Some(0x83));
        assert_eq!(evaluate("(( gfp_t)(1UL << 3)) | 010 * 2"), Some(24));
    }

    #[test]
    fn anything_else_has_no_value() {
        for text in ["HI_SOFTIRQ", "(NAME) + 1", "(NAME) - 1", "1 / 0", "1 << 64", "1 2", ""] {
            assert_eq!(evaluate(text), None, "{text}");
        }
        assert_eq!(evaluate(&"(".repeat(100_000)), None);
    }
}
