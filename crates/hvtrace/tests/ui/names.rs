hvtrace::events! { mod a { groups { g = 0 } events { h: e(); } } } //~ cannot find value `h`
hvtrace::events! { mod b { groups { g = 0 } events { g: e(); g: e(); } } } //~ defined multiple times
hvtrace::events! { mod c { groups { g = 0 } events { g: e(n: u8, n: u8); } } } //~ bound more than once
