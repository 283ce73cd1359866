//! Declaring events and logging them.

/// Declares a module of events: their ids, logging functions and schema.
///
/// ```
/// hvtrace::events! {
///     /// What the scheduler logs.
///     pub mod ev {
///         first_id = 100;
///         groups { sched = 1, trap = 3 }
///         enums {
///             Class: u8 { Wfi = 0x01, Hvc = 0x16, DataAbort = 0x24 }
///         }
///         declare {
///             vm(id = 65535, kind = idle, name = "idle");
///         }
///         events {
///             /// A vCPU gets the CPU.
///             sched: vcpu_enter(to: u16, vcpu: u16) => guest_entry(vm = to, vcpu = vcpu);
///             trap: vcpu_exit(ec: Raw<Class>, pc: Hex<u64>) => guest_exit(reason = ec);
///             sched: note(text: Str<32>);
///         }
///     }
/// }
///
/// assert_eq!(ev::vcpu_exit::ID, 101);
/// assert_eq!(ev::groups::trap.mask(), 1 << 3);
/// assert!(ev::SCHEMA.contains("value 36 data_abort\n"));
/// ```
///
/// The sections come in that order; `first_id` (1 by default), `enums` and `declare` may be left
/// out. Each event has a group, a name, [typed fields](crate::field) and, after `=>`, any number
/// of meanings separated by commas. The module gets:
///
/// - `SCHEMA`, for [`Config`](crate::Config). A pool takes several blocks if their ids differ and
///   their groups agree.
/// - `groups::NAME`, a [`Group`](crate::Group), and `MASK`, the mask of them all.
/// - Each enum. Its variants have `snake_case` names in the trace.
/// - For each event `NAME::ID`, and a function `NAME(&sink, fields...)` that logs it if it is on.
///   [`trace!`](crate::trace) does the same without evaluating the fields when it is off.
#[macro_export]
macro_rules! events {
    (
        $(#[$module_attr:meta])*
        $vis:vis mod $module:ident {
            $(first_id = $first_id:expr;)?
            groups { $($(#[$group_attr:meta])* $group:ident = $bit:expr),* $(,)? }
            $(enums {$(
                $(#[$enum_attr:meta])*
                $enum:ident: $repr:ident {
                    $($(#[$variant_attr:meta])* $variant:ident $(= $value:expr)?),+ $(,)?
                }
            )*})?
            $(declare {$(
                $thing:ident($($thing_role:ident = $thing_value:expr),* $(,)?);
            )*})?
            events {$(
                $(#[$event_attr:meta])*
                $event_group:ident: $event:ident($($field:ident: $ty:ty),* $(,)?)
                $(=> $($activity:ident($($role:ident = $role_value:expr),* $(,)?)),+)?;
            )*}
        }
    ) => {
        $(#[$module_attr])*
        #[allow(dead_code, missing_docs, unused_imports, clippy::too_many_arguments)]
        $vis mod $module {
            use super::*;
            use $crate::field::{Bytes, Hex, Raw, Str};

            /// The groups of these events.
            #[allow(non_upper_case_globals)]
            pub mod groups {
                use super::*;
                $($(#[$group_attr])* pub const $group: $crate::Group = $crate::Group::new($bit);)*
            }

            /// The mask of all these groups.
            pub const MASK: u64 = 0 $(| groups::$group.mask())*;

            $($(
                $(#[$enum_attr])*
                #[derive(Clone, Copy, Debug, PartialEq, Eq)]
                #[repr($repr)]
                pub enum $enum { $($(#[$variant_attr])* $variant $(= $value)?),+ }

                impl $crate::field::Field for $enum {
                    type Arg<'a> = Self;
                    const TYPE: $crate::schema::Type<'static> =
                        $crate::schema::Type::Enum(stringify!($enum));
                    const BYTES: usize = ::core::mem::size_of::<$repr>();

                    #[inline(always)]
                    fn bits(value: Self) -> u64 {
                        value as u64
                    }
                }

                impl $crate::field::Enum for $enum {
                    type Repr = $repr;
                }
            )*)?

            #[allow(non_camel_case_types, clippy::enum_variant_names)]
            enum __Index { $($event),* }
            const __FIRST_ID: u16 = [$($first_id,)? 1][0];

            $(
                $(#[$event_attr])*
                #[inline(always)]
                pub fn $event(
                    sink: &(impl $crate::Sink + ?Sized),
                    $($field: <$ty as $crate::field::Field>::Arg<'_>),*
                ) {
                    if $crate::ENABLED && $crate::Sink::is_on(sink, self::$event::ID) {
                        self::$event::write(sink, ::core::option::Option::None, $($field),*);
                    }
                }

                $(#[$event_attr])*
                pub mod $event {
                    use super::*;

                    /// The event's id in its pool.
                    pub const ID: u16 = __FIRST_ID + __Index::$event as u16;
                    /// The event's group.
                    pub const GROUP: $crate::Group = groups::$event_group;
                    const __WORDS: usize =
                        (0usize $(+ <$ty as $crate::field::Field>::BYTES)*).div_ceil(4);
                    const __TAILS: usize =
                        0 $(+ (<$ty as $crate::field::Field>::BYTES == 0) as usize)*;

                    /// Logs the event whatever the switches say, at `time` or else now.
                    #[inline(always)]
                    pub fn write(
                        sink: &(impl $crate::Sink + ?Sized),
                        time: ::core::option::Option<u64>,
                        $($field: <$ty as $crate::field::Field>::Arg<'_>),*
                    ) {
                        if $crate::ENABLED {
                            $crate::Sink::with_writer(sink, #[inline(always)] move |writer| {
                                #[allow(unused_mut)]
                                let mut fields = $crate::field::Packed::<__WORDS, __TAILS>::EMPTY;
                                $(fields.push::<$ty>($field);)*
                                let now = || time.unwrap_or_else(|| $crate::Sink::now(sink));
                                writer.write(ID, now, fields.fixed, fields.tails);
                            });
                        }
                    }
                }
            )*

            const __BLOCK: $crate::__private::Block = $crate::__private::Block {
                groups: &[$((stringify!($group), groups::$group.bit())),*],
                enums: &[$($($crate::__private::EnumDef {
                    name: stringify!($enum),
                    repr: <$repr as $crate::field::Field>::TYPE,
                    values: &[$((stringify!($variant), $enum::$variant as u64)),+],
                }),*)?],
                declarations: &[$($((
                    stringify!($thing),
                    &[$((stringify!($thing_role), stringify!($thing_value))),*],
                )),*)?],
                events: &[$($crate::__private::EventDef {
                    id: self::$event::ID,
                    name: stringify!($event),
                    group: stringify!($event_group),
                    fields: &[$((
                        stringify!($field),
                        <$ty as $crate::field::Field>::TYPE,
                        <$ty as $crate::field::Field>::BYTES,
                    )),*],
                    meanings: &[$($((
                        stringify!($activity),
                        &[$((stringify!($role), stringify!($role_value))),*],
                    )),+)?],
                }),*],
            };
            // Evaluated with logging off too, so that both builds give the same errors.
            #[allow(long_running_const_eval)]
            const __LENGTH: usize = $crate::__private::Text::<0>::of(&__BLOCK).len;
            #[allow(long_running_const_eval)]
            const __TEXT: &$crate::__private::Text<__LENGTH> =
                &$crate::__private::Text::of(&__BLOCK);

            /// The schema of these events. Empty if logging is compiled out.
            pub const SCHEMA: &str = if $crate::ENABLED { __TEXT.as_str() } else { "" };
        }
    };
}

/// Logs an event to a [`Sink`](crate::Sink) if it is on. If not, its fields are not evaluated.
///
/// With `of =`, the pool's [`Tasks`](crate::Tasks) must also select one of the pairs of pid and tid.
///
/// ```
/// # hvtrace::events! { mod ev { groups { io = 0 } events { io: done(bytes: u32); } } }
/// fn finish(sink: &impl hvtrace::Sink, started: u64) {
///     hvtrace::trace!(sink, ev::done(512));
///     hvtrace::trace!(sink, at = started, ev::done(512)); // With a time read earlier.
///     hvtrace::trace!(sink, of = [(7, 1)], ev::done(512)); // If thread 1 of process 7 is selected.
/// }
/// ```
#[macro_export]
macro_rules! trace {
    (@ $sink:expr, $time:expr, $($event:ident)::+($($field:expr),*)) => {
        if $crate::ENABLED {
            let sink = &$sink;
            if $crate::Sink::is_on(sink, $($event)::+::ID) {
                $($event)::+::write(sink, $time, $($field),*);
            }
        }
    };
    ($sink:expr, of = [$($task:expr),+], $($event:ident)::+($($field:expr),* $(,)?)) => {
        if $crate::ENABLED {
            let sink = &$sink;
            if $crate::Sink::is_on(sink, $($event)::+::ID) && {
                let switches = $crate::Sink::switches(sink);
                !switches.filters_tasks() $(|| switches.selects($task))+
            } {
                $($event)::+::write(sink, ::core::option::Option::None, $($field),*);
            }
        }
    };
    ($sink:expr, at = $time:expr, $($event:ident)::+($($field:expr),* $(,)?)) => {
        $crate::trace!(@ $sink, ::core::option::Option::Some($time), $($event)::+($($field),*))
    };
    ($sink:expr, $($event:ident)::+($($field:expr),* $(,)?)) => {
        $crate::trace!(@ $sink, ::core::option::Option::None, $($event)::+($($field),*))
    };
}
