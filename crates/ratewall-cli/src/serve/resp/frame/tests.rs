use super::*;

type Parsed = Result<(usize, Vec<Vec<u8>>), Stop>;

fn read(input: &[u8]) -> Parsed {
    let mut words = Words::new();
    parse(input, &mut words).map(|length| (length, words.iter().map(|word| word.to_vec()).collect()))
}

/// As a real client writes it.
fn packed(words: &[Vec<u8>]) -> Vec<u8> {
    redis::Cmd::new().arg(words).get_packed_command()
}

/// Words full of the bytes that frame them.
fn random_words(random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let word = |random: &mut fastrand::Rng| {
        let longest = *random.choice(&[2, 12, 150]).unwrap();
        (0..random.usize(..longest)).map(|_| *random.choice(b"\r\n*$-019a \0\xff").unwrap()).collect()
    };
    (0..random.usize(1..12)).map(|_| word(random)).collect()
}

#[test]
fn a_command_is_read_whole_and_not_before() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let words = random_words(&mut random);
        let bytes = packed(&words);
        assert!((0..bytes.len()).all(|cut| read(&bytes[..cut]) == Err(Stop::Unfinished)), "{words:?}");
        assert_eq!(read(&bytes.repeat(2)), Ok((bytes.len(), words)));
    }
}

#[test]
fn damaged_input_is_refused_or_read_as_another_parser_reads_it() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..100_000 {
        let mut bytes = packed(&random_words(&mut random));
        for _ in 0..random.usize(1..4) {
            let (at, byte) = (random.usize(..bytes.len()), *random.choice(b"\r\n*$-+:0199 \"\x16").unwrap());
            match random.u8(..4) {
                0 => bytes[at] = byte,
                1 => bytes[at] = random.u8(..),
                2 => bytes.insert(at, byte),
                _ => drop(bytes.remove(at)),
            }
        }
        match fuzz::first_command(&bytes, random.usize(..=bytes.len())) {
            Ok((length, words)) if bytes[0] == b'*' => {
                let strings = words.iter().map(|word| redis::Value::BulkString(word.to_vec())).collect();
                assert_eq!(redis::parse_redis_value(&bytes[..length]), Ok(redis::Value::Array(strings)));
                accepted += 1;
            }
            Err(Stop::Malformed(_)) => refused += 1,
            _ => {}
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_size_over_the_limit_is_refused_from_its_header_alone() {
    assert_eq!(read(b"*1025\r\n"), Err(TOO_MANY_WORDS));
    assert_eq!(read(b"*1\r\n$65536\r\n"), Err(TOO_LONG));
    assert_eq!(read(b"*1\r\n$18446744073709551617"), Err(TOO_LONG));
    assert_eq!(read(b"*1\r\n$-1\r\n"), Err(NOT_STRINGS));
    assert_eq!(read(b"*1\r\n*1\r\n"), Err(NOT_STRINGS));
}

#[test]
fn the_limits_are_exact() {
    let framing = "*1\r\n$65520\r\n\r\n".len();
    assert_eq!(read(&packed(&[vec![b'a'; MAX_COMMAND - framing]])).unwrap().0, MAX_COMMAND);
    assert_eq!(read(&packed(&[vec![b'a'; MAX_COMMAND - framing + 1]])), Err(TOO_LONG));
    assert_eq!(read(&packed(&vec![vec![b'a']; MAX_WORDS])).unwrap().1.len(), MAX_WORDS);
    assert_eq!(read(&[b'a'; MAX_COMMAND]), Err(TOO_LONG));
    assert_eq!(read(format!("{}\n", "a ".repeat(MAX_WORDS + 1)).as_bytes()), Err(TOO_MANY_WORDS));
}

#[test]
fn a_line_of_plain_words_is_a_command() {
    assert_eq!(read(b" ECHO \t it's\r\nPING"), Ok((14, vec![b"ECHO".to_vec(), b"it's".to_vec()])));
    assert_eq!(read(b"\n"), Ok((1, vec![])));
    assert_eq!(read(b"POST / HTTP/1.1\r\n"), Err(Stop::Http));
    // Redis would take the quotes off, so keeping them would silently make another key.
    assert!(matches!(read(b"DEL \"alice\"\r\n"), Err(Stop::Malformed(_))));
}
