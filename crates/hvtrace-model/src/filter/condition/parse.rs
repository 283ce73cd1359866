//! ```text
//! any        = all { ("or" | "||") all }
//! all        = term { ("and" | "&&") term }
//! term       = ("not" | "!") term | "(" any ")" | comparison
//! comparison = word [ operator word | "in" "(" word { "," word } ")" ]
//! ```

use super::{Comparison, Mistake, Node, Operator, Word};

/// Bounds the recursion here and in everything that walks the tree.
const MAX_DEPTH: usize = 64;

/// An operator comes before those that are its prefix.
const OPERATORS: [(&str, Operator); 9] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("=", Operator::Equal),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("~", Operator::Matches),
    ("&", Operator::AnyBit),
];

type Parsed<T> = Result<T, Mistake>;

pub(super) fn parse(text: &str) -> Parsed<Node> {
    let mut parser = Parser { length: text.len(), rest: text.trim_start() };
    let root = parser.any(0)?;
    if parser.rest.is_empty() { Ok(root) } else { parser.expected("an operator, `and` or `or`") }
}

struct Parser<'a> {
    length: usize,
    /// Never starts with a space.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Parsed<Node> {
        let mut nodes = vec![self.all(depth)?];
        while self.keyword("or") || self.symbol("||") {
            nodes.push(self.all(depth)?);
        }
        Ok(Node::Any(nodes))
    }

    fn all(&mut self, depth: usize) -> Parsed<Node> {
        let mut nodes = vec![self.term(depth)?];
        while self.keyword("and") || self.symbol("&&") {
            nodes.push(self.term(depth)?);
        }
        Ok(Node::All(nodes))
    }

    fn term(&mut self, depth: usize) -> Parsed<Node> {
        if depth > MAX_DEPTH {
            self.fail(format!("conditions nest at most {MAX_DEPTH} deep"))
        } else if self.keyword("not") || self.symbol("!") {
            Ok(Node::Not(Box::new(self.term(depth + 1)?)))
        } else if self.symbol("(") {
            let inner = self.any(depth + 1)?;
            if self.symbol(")") { Ok(inner) } else { self.expected("`)`") }
        } else {
            self.comparison()
        }
    }

    fn comparison(&mut self) -> Parsed<Node> {
        let field = self.word("a field's name")?;
        let compare = |against| Node::Compare(Comparison { field: field.clone(), against });
        if self.keyword("in") {
            let values = self.list()?.into_iter();
            return Ok(Node::Any(values.map(|v| compare(Some((Operator::Equal, v)))).collect()));
        }
        if self.rest.starts_with("&&") {
            return Ok(compare(None));
        }
        Ok(compare(match OPERATORS.iter().find(|(symbol, _)| self.symbol(symbol)) {
            Some(&(_, operator)) => Some((operator, self.word("a value")?)),
            None => None,
        }))
    }

    fn list(&mut self) -> Parsed<Vec<Word>> {
        if !self.symbol("(") {
            return self.expected("`(`");
        }
        let mut values = vec![self.word("a value")?];
        while self.symbol(",") {
            values.push(self.word("a value")?);
        }
        if self.symbol(")") { Ok(values) } else { self.expected("`,` or `)`") }
    }

    fn word(&mut self, what: &str) -> Parsed<Word> {
        let at = self.offset();
        let quote = self.rest.chars().next().filter(|c| matches!(c, '"' | '\''));
        let text = match quote {
            Some(quote) => match self.rest[1..].split_once(quote) {
                Some((inside, _)) => inside,
                None => return self.fail("this quote is never closed".into()),
            },
            None if self.bare_word().is_empty() => return self.expected(what),
            None => self.bare_word(),
        };
        self.advance(text.len() + if quote.is_some() { 2 } else { 0 });
        Ok(Word { text: text.into(), quoted: quote.is_some(), at })
    }

    fn bare_word(&self) -> &'a str {
        let ends = |c: char| c.is_whitespace() || "()=!<>~&|,'\"".contains(c);
        self.rest.split(ends).next().unwrap_or_default()
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let found = self.bare_word().eq_ignore_ascii_case(keyword);
        self.advance(if found { keyword.len() } else { 0 });
        found
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        let found = self.rest.starts_with(symbol);
        self.advance(if found { symbol.len() } else { 0 });
        found
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        self.fail(format!("expected {what}"))
    }

    fn fail<T>(&self, message: String) -> Parsed<T> {
        Err(Mistake { at: self.offset(), message })
    }
}
