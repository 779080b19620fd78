//! The body of a call from Envoy. The last two bytes say where it is cut.

#![no_main]

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/targets/grpc.yaml");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[ref bytes @ .., first, second] = input else { return };
    // Few mutations would keep a length right, so input that starts as a request does is given its prefix.
    let prefix = [&[0][..], &(bytes.len() as u32).to_be_bytes()].concat();
    let body = [if bytes.starts_with(b"\n") { &prefix[..] } else { &[] }, bytes].concat();
    ratewall_cli::fuzz::grpc(CONFIG.as_ref(), &body, [first.into(), second.into()]);
});
