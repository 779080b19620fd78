//! Finds the rules that match a request, in time that does not grow with the number of rules.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::path::{normal_host, normal_path, routed_path};
use super::{ANY_METHOD, Request};

/// A rule's `match`, in normal form. An empty list matches everything.
#[derive(Clone, Debug, Default)]
pub struct Match {
    /// In upper case.
    pub methods: Vec<String>,
    /// Each a host, or `*.example.com` for the hosts below one.
    pub hosts: Vec<Vec<u8>>,
    /// A `*` is any one segment, or at the end, one or more.
    pub paths: Vec<Vec<u8>>,
}

pub type Found = SmallVec<[usize; 8]>;

/// A tree of path segments for each host.
#[derive(Clone, Debug, Default)]
pub struct Index {
    any_host: Node,
    hosts: HashMap<Box<[u8]>, Node>,
    /// By the suffix after the `*`, such as `.example.com`.
    domains: HashMap<Box<[u8]>, Node>,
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

/// No host name is longer, so no `*.` pattern needs more of one.
const MAX_HOST: usize = 255;

impl Index {
    pub fn insert(&mut self, rule: usize, matcher: &Match) {
        let entry = Entry { rule, methods: matcher.methods.as_slice().into() };
        if matcher.hosts.is_empty() {
            self.any_host.insert(&matcher.paths, &entry);
        }
        for host in &matcher.hosts {
            let root = match host.strip_prefix(b"*") {
                Some(suffix) => self.domains.entry(suffix.into()),
                None => self.hosts.entry(host.as_slice().into()),
            };
            root.or_default().insert(&matcher.paths, &entry);
        }
    }

    /// The matching rules, in the file's order.
    #[inline]
    pub fn find(&self, request: &Request<'_>) -> Found {
        let mut found = Found::new();
        let has_hosts = !(self.hosts.is_empty() && self.domains.is_empty());
        let has_paths = has_hosts || !self.any_host.is_leaf();
        let path = normal_path(if has_paths { request.target } else { b"" });
        // Services read some odd paths in two ways, and the rules for both apply.
        let routed = if let Cow::Owned(_) = path { routed_path(request.target) } else { None };
        let mut search = |root: &Node| {
            root.find(&path, request.method, &mut found);
            if let Some(routed) = &routed {
                root.find(routed, request.method, &mut found);
            }
        };
        search(&self.any_host);
        if has_hosts {
            let host = normal_host(request.host);
            let tail = &host[host.len().saturating_sub(MAX_HOST)..];
            let domains = memchr::memchr_iter(b'.', tail).filter_map(|dot| self.domains.get(&tail[dot..]));
            self.hosts.get(&*host).into_iter().chain(domains).for_each(search);
        }
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        found
    }
}

impl Node {
    fn insert(&mut self, paths: &[Vec<u8>], entry: &Entry) {
        // The root has no path below a slash of its own, so `/*` takes it in too.
        if paths.is_empty() || paths.iter().any(|path| path == b"/*") {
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

    /// Whether it gives the same rules for every path.
    fn is_leaf(&self) -> bool {
        self.named.is_empty() && self.any_segment.is_none() && self.here.len() == self.below.len()
    }

    fn find(&self, path: &[u8], method: &[u8], found: &mut Found) {
        let has_method = |entry: &&Entry| {
            entry.methods.is_empty()
                || method == ANY_METHOD
                || entry.methods.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(method))
        };
        let entries = if path.is_empty() { &self.here } else { &self.below };
        entries.iter().filter(has_method).for_each(|entry| found.push(entry.rule));
        let Some((_slash, path)) = path.split_first() else { return };
        let (segment, rest) = path.split_at(path.iter().position(|&byte| byte == b'/').unwrap_or(path.len()));
        for child in self.named.get(segment).into_iter().chain(self.any_segment.as_deref()) {
            child.find(rest, method, found);
        }
    }
}
