//! What holds for any bytes that a client sends.

use super::*;

/// A request's length, all that was read from its head, and its body.
type Read = (usize, String, Vec<u8>);

/// The first request, when `input` arrives in pieces of the sizes that `piece` gives.
pub(super) fn first_request(input: &[u8], mut piece: impl FnMut() -> usize) -> Option<Read> {
    let (mut unfinished, mut arrived) = (Unfinished::default(), 0);
    while arrived < input.len() {
        arrived = (arrived + piece()).min(input.len());
        if let Parsed::Whole(request) =
            unfinished.parse(&input[..arrived], &mut [MaybeUninit::uninit(); MAX_HEADERS]).ok()?
        {
            assert!(request.length <= arrived && request.path().len() < request.length);
            assert!(request.body.len() <= MAX_BODY && is_host(request.host));
            let Request { method, target, host, headers, keeps_alive, .. } = request;
            let head = format!("{method} {target} {} {} {keeps_alive}", host.escape_ascii(), headers.len());
            return Some((request.length, head, request.body.into()));
        }
    }
    None
}

/// A request reads the same however it is split, and whatever follows it. Says whether there was one.
pub fn request(input: &[u8], mut piece: impl FnMut() -> usize) -> bool {
    let at_once = first_request(input, || input.len());
    // Too many pieces are refused on purpose.
    let least = input.len().div_ceil(MAX_PARSES);
    assert_eq!(first_request(input, || piece().max(least)), at_once, "{}", input.escape_ascii());
    let Some((length, ..)) = at_once else { return false };
    assert_eq!(first_request(&input[..length], || length), at_once, "{}", input.escape_ascii());
    assert_eq!(first_request(&input[..length - 1], || length), None, "{}", input.escape_ascii());
    true
}
