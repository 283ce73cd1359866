//! Small numbers for the names that spans carry.

use foldhash::HashMap;
use hvtrace_engine::{CodeId, Machine};
use hvtrace_model::Source;

/// Names beyond this many all read [`OTHER`]: a marker may hold any text.
const MOST: usize = 1 << 16;
const LONGEST: usize = 200;
const OTHER: &str = "(too many names)";

enum Name {
    Code(CodeId),
    Text(String),
}

/// Number 0 is the empty name.
pub struct Names {
    all: Vec<Name>,
    /// A direct-mapped copy of part of `codes`, which nearly always has the answer.
    recent: Box<[(Option<CodeId>, u32); 1024]>,
    codes: HashMap<CodeId, u32>,
    texts: HashMap<String, u32>,
}

impl Names {
    pub fn new() -> Self {
        Self {
            all: vec![Name::Text(String::new()), Name::Text(OTHER.into())],
            recent: Box::new([(None, 0); 1024]),
            codes: HashMap::default(),
            texts: HashMap::default(),
        }
    }

    #[inline(always)]
    pub fn code(&mut self, id: Option<CodeId>) -> u64 {
        let Some(id) = id else { return 0 };
        let (code, source) = (id.code(), id.source() as u32);
        let mixed = code.value ^ code.value >> 9 ^ u32::from(code.set) << 7 ^ source << 8;
        match self.recent[mixed as usize % 1024] {
            (Some(recent), number) if recent == id => number.into(),
            _ => self.look_up(id, mixed as usize % 1024).into(),
        }
    }

    #[cold]
    fn look_up(&mut self, id: CodeId, slot: usize) -> u32 {
        let number = match self.codes.get(&id) {
            Some(&number) => number,
            None if self.all.len() >= MOST => 1,
            None => {
                self.all.push(Name::Code(id));
                *self.codes.entry(id).or_insert(self.all.len() as u32 - 1)
            }
        };
        self.recent[slot] = (Some(id), number);
        number
    }

    pub fn text(&mut self, text: &str) -> u64 {
        let text = &text[..text.floor_char_boundary(LONGEST)];
        match self.texts.get(text) {
            Some(&number) => number.into(),
            None if self.all.len() >= MOST => 1,
            None => {
                self.all.push(Name::Text(text.into()));
                (*self.texts.entry(text.into()).or_insert(self.all.len() as u32 - 1)).into()
            }
        }
    }

    /// Every name, as the finished machine knows it.
    pub fn resolve(self, machine: &Machine, sources: &[Source]) -> Vec<String> {
        let resolve = |name| match name {
            Name::Code(id) => machine.code_name(sources, id).name,
            Name::Text(text) => text,
        };
        self.all.into_iter().map(resolve).collect()
    }
}
