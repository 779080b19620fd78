use super::fuzz::{self, first_request};

const SAMPLES: [&str; 4] = [
    "POST /v1/check HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nExpect: 100-continue\r\n\r\nhello",
    "POST /v1/check?a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;a=b\r\nllo\r\n0\r\n\r\n",
    "GET / HTTP/1.0\nConnection: keep-alive\n\n",
    "HEAD http://a/healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
];
const SCRAPS: [&str; 10] = [
    "\r\n",
    "\n",
    "\r",
    " ",
    "0",
    "ffffffffffffffff",
    "99999999999999999999",
    "Content-Length: 3\r\n",
    "Transfer-Encoding: chunked\r\n",
    "0\r\n\r\n",
];

#[test]
fn a_request_sent_a_byte_at_a_time_is_whole_at_its_last_byte() {
    for (sample, body) in SAMPLES.into_iter().zip(["hello", "hello", "", ""]) {
        let (length, _, read) = first_request(sample.as_bytes(), || 1).unwrap();
        assert_eq!((length, read), (sample.len(), body.into()));
    }
    let long = format!(
        "GET / HTTP/1.1\r\nHost: a\r\nCookie: {}\r\nContent-Length: 9000\r\n\r\n{:9000}",
        "a".repeat(60_000),
        ""
    );
    assert_eq!(first_request(long.as_bytes(), || 1).unwrap().0, long.len());
}

#[test]
fn mangled_requests_never_panic_and_read_the_same_however_they_are_split() {
    let mut random = fastrand::Rng::with_seed(7);
    let rounds = 30_000;
    let mut whole = 0;
    for _ in 0..rounds {
        let mut input = [(); 2].map(|()| SAMPLES[random.usize(..SAMPLES.len())]).concat().into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..input.len());
            let end = (start + random.usize(..4)).min(input.len());
            let scrap =
                if random.bool() { SCRAPS[random.usize(..SCRAPS.len())].into() } else { vec![random.u8(..)] };
            input.splice(start..end, scrap);
        }
        whole += usize::from(fuzz::request(&input, || random.usize(1..12)));
    }
    assert!((rounds / 10..rounds * 9 / 10).contains(&whole), "{whole} were whole");
}

#[test]
fn header_names_differ_by_any_byte_but_not_by_letter_case() {
    for (length, place) in [1, 8, 15, 16, 19]
        .into_iter()
        .flat_map(|length| [0, length / 2, length - 1].map(|place| (length, place)))
    {
        let name = |byte| (0..length).map(|own| if own == place { byte } else { b'~' }).collect::<Vec<_>>();
        for (one, other) in (b'!'..=b'~').flat_map(|one| (b'!'..=b'~').map(move |other| (one, other))) {
            assert_eq!(super::is_same_name(&name(one), &name(other)), one.eq_ignore_ascii_case(&other));
        }
    }
    assert!(!super::is_same_name(b"x-forwarded-for", b"x-forwarded-for-for"));
}
