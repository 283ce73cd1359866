//! The ids and fields of the events that the libraries export. Stored traces and other people's
//! decoders rely on them, and a check of the Rust API cannot see them.

use hvtrace::schema::{Line, lines};

use super::Listing;

const SCHEMAS: [(&str, &str); 4] = [
    ("kernel", hvtrace::kernel::SCHEMA),
    ("arm", hvtrace_arm::ev::SCHEMA),
    ("device", hvtrace_device::ev::SCHEMA),
    ("tracing", hvtrace_tracing::SCHEMA),
];

fn list_schema(listing: &mut Listing, library: &str, schema: &str) {
    // Values and fields belong to the enum or event above them.
    let mut subject = String::new();
    let mut field_index = 0;
    for line in lines(schema) {
        match line.unwrap() {
            Line::Group { bit, name } => {
                listing.add(&format!("{library} group {name}"), format!("bit={bit}"));
            }
            Line::Enum { name, bytes } => {
                subject = format!("{library} enum {name}");
                listing.add(&subject, format!("bytes={bytes}"));
            }
            Line::Value { value, name } => listing.add(&subject, format!("{name}={value}")),
            Line::Event { id, name, group } => {
                subject = format!("{library} event {name}");
                field_index = 0;
                listing.add(&subject, format!("id={id}"));
                listing.add(&subject, format!("group={group}"));
            }
            Line::Field { name, ty } => {
                listing.add(&subject, format!("#{field_index}={name}:{ty:?}"));
                field_index += 1;
            }
            // A release may explain an event better.
            _ => {}
        }
    }
}

#[test]
fn exported_events_are_as_promised() {
    let mut listing = Listing::default();
    for (library, schema) in SCHEMAS {
        list_schema(&mut listing, library, schema);
    }
    listing.assert_is_promised("events.txt");
}
