//! The declaration `class(code = SLEEP, is = halt)`, by which a producer says what a code stands for.

use super::roles::required;
use super::syntax::{Argument, Call};
use crate::{ClassDeclaration, CodeChoice, CodeClass, Source};

/// Each one is looked up in every code set.
const MOST_DECLARATIONS: usize = 1024;

pub(super) fn declare(source: &mut Source, mut call: Call<'_>) -> Result<(), String> {
    let code = match required("code", call.take("code"))? {
        Argument::Number(value) => CodeChoice::Number(value as u32),
        Argument::Word(name) | Argument::Quoted(name) => CodeChoice::Name(name.into()),
    };
    let class = match required("is", call.take("is").and_then(Argument::text))? {
        "none" => None,
        name => Some(CodeClass::from_name(name).ok_or_else(|| format!("`{name}` is no class"))?),
    };
    let kind = call.take("kind").and_then(Argument::text).unwrap_or("exit").into();
    call.finish()?;
    if source.declared_classes.len() == MOST_DECLARATIONS {
        return Err(format!("a schema may declare {MOST_DECLARATIONS} classes"));
    }
    source.declared_classes.push(ClassDeclaration { kind, code, class });
    Ok(())
}
