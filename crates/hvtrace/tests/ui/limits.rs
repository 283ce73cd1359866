hvtrace::events! { mod a { groups { g = 64 } events { g: e(); } } } //~ bit must be below 64
hvtrace::events! { mod b { groups { g = 1, h = 1 } events { g: e(); } } } //~ the same bit
hvtrace::events! { mod c { first_id = 4095; groups { g = 0 } events { g: e(); g: f(); } } } //~ 1 to 4095
hvtrace::events! { mod d { groups { g = 0 } events { g: e(data: Bytes<200_000>); } } } //~ fit any chunk
hvtrace::events! { mod e { groups { g = 0 } enums { E: i8 { A } } events { g: e(); } } } //~ unsigned
