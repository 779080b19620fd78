//! Finds the rules that match a request, in time that does not grow with the number of rules.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use memchr::memrchr;
use smallvec::SmallVec;

use super::reading::verbatim_reading;
use super::request::{ANY_METHOD, Request};
use super::spelling::{lower_case, normal_host};

/// A rule's `match` or `except`, in normal form. An empty list matches everything.
#[derive(Clone, Debug, Default)]
pub struct Match {
    /// In upper case.
    pub methods: Vec<String>,
    /// Each a host, or `*.example.com` for the hosts below one.
    pub hosts: Vec<Vec<u8>>,
    /// Each starts with a slash. A `*` is any one segment, or at the end, whatever follows.
    pub paths: Vec<Vec<u8>>,
    /// Whether a path's letter case and suffix matter, and GET leaves out HEAD.
    pub is_exact: bool,
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |list: &[Vec<u8>]| {
            list.iter().map(|item| String::from_utf8_lossy(item).escape_debug().to_string()).join("|")
        };
        let parts = [self.methods.join("|"), text(&self.hosts), text(&self.paths)];
        let parts = parts.iter().filter(|part| !part.is_empty()).join(" ");
        f.write_str(if parts.is_empty() { "every request" } else { &parts })
    }
}

pub type Found = SmallVec<[usize; 8]>;

#[derive(Clone, Debug, Default)]
pub struct Index {
    loose: Option<Tree>,
    exact: Option<Tree>,
    /// By the place of their rule.
    exceptions: HashMap<usize, Tree>,
}

impl Index {
    pub fn insert(&mut self, place: usize, matcher: &Match, exception: Option<&Match>) {
        let (tree, comparison) = match matcher.is_exact {
            true => (&mut self.exact, Comparison::Exact),
            false => (&mut self.loose, Comparison::Loose),
        };
        tree.get_or_insert_with(|| Tree::new(comparison)).insert(place, matcher);
        if let Some(exception) = exception {
            self.exceptions.entry(place).or_insert(Tree::new(Comparison::Literal)).insert(place, exception);
        }
    }

    /// The rules that match any reading of the request's method and path, in the file's order,
    /// less those whose exception matches them all.
    #[inline]
    pub fn find(
        &self,
        request: &Request<'_>,
        methods: &[Cow<'_, [u8]>],
        readings: &[Cow<'_, [u8]>],
    ) -> Found {
        let mut found = Found::new();
        for path in readings {
            if let Some(tree) = &self.loose {
                tree.find(methods, request.host, &lower_case(path), &mut found);
            }
            if let Some(tree) = &self.exact {
                tree.find(methods, request.host, path, &mut found);
            }
        }
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        if self.exceptions.is_empty() {
            return found;
        }
        let verbatim = verbatim_reading(request.target);
        // A path that is odd in other ways too has more verbatim readings. No client needs it excepted.
        if verbatim.is_none() || readings.len() == 1 {
            let paths = || readings.iter().map(|path| &**path).chain(verbatim.as_deref());
            let is_excepted =
                |exception: &Tree| paths().all(|path| exception.matches(methods, request.host, path));
            found.retain(|rule| !self.exceptions.get(rule).is_some_and(is_excepted));
        }
        found
    }
}

/// How closely a request must follow a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    /// As the most lenient backend routes: any letter case, a format suffix, and HEAD for GET.
    Loose,
    /// Only a trailing slash is ignored.
    Exact,
    /// As the strictest backend routes.
    Literal,
}

/// A tree of path segments for each host.
#[derive(Clone, Debug)]
struct Tree {
    comparison: Comparison,
    any_host: Node,
    hosts: HashMap<Box<[u8]>, Node>,
    /// By the suffix after the `*`, such as `.example.com`.
    domains: HashMap<Box<[u8]>, Node>,
}

/// No host name is longer, so no `*.` pattern needs more of one.
const MAX_HOST: usize = 255;

impl Tree {
    fn new(comparison: Comparison) -> Self {
        Self { comparison, any_host: Node::default(), hosts: HashMap::default(), domains: HashMap::default() }
    }

    fn insert(&mut self, rule: usize, matcher: &Match) {
        let covers_head =
            self.comparison == Comparison::Loose && matcher.methods.iter().any(|own| own == "GET");
        let methods = matcher.methods.iter().cloned().chain(covers_head.then(|| "HEAD".to_owned()));
        let entry = Entry { rule, methods: methods.collect() };
        let paths = matcher.paths.iter().map(|path| {
            let trimmed = path.strip_suffix(b"/").unwrap_or(path);
            match self.comparison {
                Comparison::Loose => lower_case(trimmed),
                Comparison::Exact => trimmed.into(),
                Comparison::Literal => path.into(),
            }
        });
        let paths: Vec<_> = paths.collect();
        if matcher.hosts.is_empty() {
            self.any_host.insert(&paths, &entry);
        }
        for host in &matcher.hosts {
            let root = match host.strip_prefix(b"*") {
                Some(suffix) => self.domains.entry(suffix.into()),
                None => self.hosts.entry(host.as_slice().into()),
            };
            root.or_default().insert(&paths, &entry);
        }
    }

    #[inline]
    fn find(&self, methods: &[Cow<'_, [u8]>], host: &[u8], path: &[u8], found: &mut Found) {
        let mut search = Search { comparison: self.comparison, methods, found };
        search.start(&self.any_host, path);
        if !(self.hosts.is_empty() && self.domains.is_empty()) {
            let host = normal_host(host);
            let tail = &host[host.len().saturating_sub(MAX_HOST)..];
            let domains = memchr::memchr_iter(b'.', tail).filter_map(|dot| self.domains.get(&tail[dot..]));
            self.hosts.get(&*host).into_iter().chain(domains).for_each(|root| search.start(root, path));
        }
    }

    fn matches(&self, methods: &[Cow<'_, [u8]>], host: &[u8], path: &[u8]) -> bool {
        let mut found = Found::new();
        self.find(methods, host, path, &mut found);
        !found.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
struct Node {
    named: HashMap<Box<[u8]>, Node>,
    any_segment: Option<Box<Node>>,
    here: Vec<Entry>,
    below: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    rule: usize,
    methods: Arc<[String]>,
}

impl Node {
    fn insert(&mut self, paths: &[Cow<'_, [u8]>], entry: &Entry) {
        // These take in even a request whose path is not known.
        if paths.is_empty() || paths.iter().any(|path| **path == *b"/*") {
            self.here.push(entry.clone());
            self.below.push(entry.clone());
            return;
        }
        for path in paths {
            let parent = path.strip_suffix(b"/*");
            let segments = parent.unwrap_or(path).split(|&byte| byte == b'/').skip(1);
            let node = segments.fold(&mut *self, |node, segment| match segment {
                b"*" => node.any_segment.get_or_insert_default(),
                _ => node.named.entry(segment.into()).or_default(),
            });
            if parent.is_some() { &mut node.below } else { &mut node.here }.push(entry.clone());
        }
    }
}

/// One walk down a tree.
struct Search<'a> {
    comparison: Comparison,
    /// The request's own, and any that overrides it.
    methods: &'a [Cow<'a, [u8]>],
    found: &'a mut Found,
}

impl Search<'_> {
    #[inline]
    fn start(&mut self, root: &Node, path: &[u8]) {
        // An exception that names no path, or `/*`, takes in `/` too.
        if self.comparison == Comparison::Literal && path == b"/" {
            self.take(&root.here);
        }
        self.visit(root, path);
    }

    /// `path` is what is left after the segments that led to `node`.
    fn visit(&mut self, node: &Node, path: &[u8]) {
        if self.is_end(path) {
            self.take(&node.here);
        }
        let Some((_slash, path)) = path.split_first() else { return };
        // Backends differ on whether `/api/` is below `/api`.
        if !path.is_empty() || self.comparison != Comparison::Literal {
            self.take(&node.below);
        }
        if node.named.is_empty() && node.any_segment.is_none() {
            return;
        }
        let (segment, rest) = path.split_at(path.iter().position(|&byte| byte == b'/').unwrap_or(path.len()));
        for child in node.named.get(segment).into_iter().chain(node.any_segment.as_deref()) {
            self.visit(child, rest);
        }
        if self.comparison == Comparison::Loose && self.is_end(rest) {
            // Rails routes `/login.json` as `/login`.
            let dot = memrchr(b'.', segment).filter(|dot| dot + 1 < segment.len());
            if let Some(child) = dot.and_then(|dot| node.named.get(&segment[..dot])) {
                self.take(&child.here);
            }
        }
    }

    #[inline]
    fn is_end(&self, path: &[u8]) -> bool {
        path.is_empty() || (path == b"/" && self.comparison != Comparison::Literal)
    }

    #[inline]
    fn take(&mut self, entries: &[Entry]) {
        for Entry { rule, methods } in entries {
            let is_listed = |method: &Cow<'_, [u8]>| {
                methods.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(method))
            };
            let has_method = methods.is_empty()
                || match self.comparison {
                    Comparison::Literal => self.methods.iter().all(is_listed),
                    _ => self.methods.iter().any(|method| **method == *ANY_METHOD || is_listed(method)),
                };
            if has_method {
                self.found.push(*rule);
            }
        }
    }
}
