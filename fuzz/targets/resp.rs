//! Commands in the Redis protocol. The last byte says where the rest is cut in two.
//!
//! Each command gets exactly one reply, which a real client can read.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [commands @ .., cut] = input else { return };
    let Some((owed, replies)) = ratewall_cli::fuzz::resp(commands, usize::from(*cut)) else { return };
    let marked = [&replies[..], b"+the end\r\n"].concat();
    let (mut client, mut unread) = (redis::Parser::new(), &marked[..]);
    let after_those_owed = std::iter::repeat_with(|| client.parse_value(&mut unread).unwrap()).nth(owed);
    assert_eq!(
        after_those_owed,
        Some(redis::Value::SimpleString("the end".into())),
        "{}",
        replies.escape_ascii()
    );
});
