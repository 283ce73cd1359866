//! A trace's event types as a JSON file of their own.

use hvtrace_model::{EventType, Source, Trace};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct SchemaFile {
    hvtrace_schema: u32,
    providers: Vec<Provider>,
}

#[derive(Serialize, Deserialize)]
struct Provider {
    name: String,
    events: Vec<EventType>,
}

/// The event types of every source.
pub fn export_schema(trace: &Trace) -> String {
    let provider = |source: &Source| Provider {
        name: source.name.clone(),
        events: source.schema.iter().cloned().collect(),
    };
    let file =
        SchemaFile { hvtrace_schema: 1, providers: trace.sources().iter().map(provider).collect() };
    serde_json::to_string_pretty(&file).expect("a schema is plain data") + "\n"
}

/// Gives `sources` the exported types that they lack. A source takes those of the provider with its
/// name, or of the only one.
pub fn apply_schema(json: &[u8], sources: &mut [Source]) -> Result<(), String> {
    let file: SchemaFile = serde_json::from_slice(json).map_err(|cause| cause.to_string())?;
    for source in sources {
        let fits = |provider: &&Provider| provider.name == source.name || file.providers.len() == 1;
        for event in file.providers.iter().find(fits).iter().flat_map(|provider| &provider.events) {
            // The binary formats have only a placeholder for each type.
            let own = source.schema.get(event.id, event.length.unwrap_or(0) as usize);
            if own.is_none_or(|own| own.name == format!("type_{}", own.id)) {
                source.schema.add(event.clone());
            }
        }
    }
    Ok(())
}
