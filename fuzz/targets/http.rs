//! HTTP/1 requests. The last byte sets the size of the pieces in which the rest arrives.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [request @ .., piece] = input {
        ratewall_cli::fuzz::http(request, || usize::from(*piece) + 1);
    }
});
