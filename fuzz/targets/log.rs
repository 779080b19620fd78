//! A log. After a byte 0xFF comes a `--pattern`, and after another a `--time-format`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(3, |&byte| byte == 0xff);
    let text = parts.next().unwrap_or_default();
    let mut option = || str::from_utf8(parts.next()?).ok().filter(|option| !option.is_empty());
    ratewall_cli::fuzz::log(text, option(), option());
});
