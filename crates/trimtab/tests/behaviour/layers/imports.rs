//! Which module of a crate uses which, and where that breaks the layers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use super::source::{self, Module, ReadFile, Segments};

/// How many imports a name is followed through. Globs may import each other, and `use foo::foo`
/// seems to import itself.
const MAX_HOPS: usize = 6;

/// For each module, the siblings that it uses, each with one place that shows it.
type Graph = BTreeMap<Segments, BTreeMap<Segments, String>>;

pub struct Crate {
    modules: BTreeMap<Segments, Module>,
}

impl Crate {
    pub fn read(root: &Path, read: ReadFile) -> Self {
        Self {
            modules: source::modules(root, read),
        }
    }

    /// Describes circles of sibling modules, shortest first, until each edge on a circle is shown.
    pub fn circles(&self) -> Vec<String> {
        let graph = self.sibling_graph();
        let mut circles = Vec::new();
        for (from, used) in &graph {
            for to in used.keys() {
                if let Some(way_back) = shortest_way(&graph, to, from) {
                    circles.push([vec![from], way_back].concat());
                }
            }
        }
        circles.sort_by_key(Vec::len);

        let mut shown = BTreeSet::new();
        let mut descriptions = Vec::new();
        for circle in circles {
            if shown.contains(&(circle[0], circle[1])) {
                continue;
            }
            let names: Vec<_> = circle.iter().map(|module| module.join("::")).collect();
            let mut description = names.join(" -> ");
            for edge in circle.windows(2) {
                shown.insert((edge[0], edge[1]));
                description += &format!("\n    {}", graph[edge[0]][edge[1]]);
            }
            descriptions.push(description);
        }
        descriptions
    }

    /// Describes each use of a test double by a module that is not one itself.
    pub fn uses_of_test_doubles(&self) -> Vec<String> {
        let in_testing = |path: &[String]| path.iter().any(|name| name == "testing");
        let mut places = Vec::new();
        for (name, module) in &self.modules {
            if in_testing(name) {
                continue;
            }
            for path in &module.paths {
                // The in-memory world is no double for `trimtab whatif`, but its means.
                let is_in_whatif = name.iter().any(|it| it == "whatif");
                let names_world = path[0] == "trimtab_world" && !is_in_whatif;
                let names_one = names_world || (path.len() > 1 && in_testing(path));
                if names_one || self.used_by(name, path).iter().any(|used| in_testing(used)) {
                    places.push(place(module, path));
                }
            }
        }
        places
    }

    /// A use of `b::y` in `a::x` is an edge from `a` to `b`. A module's use of its own ancestors
    /// and descendants is no edge.
    fn sibling_graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (user, module) in &self.modules {
            for path in &module.paths {
                for used in self.used_by(user, path) {
                    let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) else {
                        continue;
                    };
                    let edges = graph.entry(user[..=fork].to_vec()).or_default();
                    edges
                        .entry(used[..=fork].to_vec())
                        .or_insert_with(|| place(module, path));
                }
            }
        }
        graph
    }

    /// The modules that `path` leads through, when it is written in `module`.
    fn used_by(&self, module: &[String], path: &[String]) -> Vec<Segments> {
        self.follow(module, path, MAX_HOPS).unwrap_or_default()
    }

    /// Ends with the module that defines the item, or is `None` if `module` lacks the first name.
    fn follow(&self, module: &[String], path: &[String], hops: usize) -> Option<Vec<Segments>> {
        let Some((name, rest)) = path.split_first() else {
            return Some(vec![module.to_vec()]);
        };
        // A name that is not found further on was made by a macro, or comes from another crate.
        let enter = |next: &[String]| {
            let mut modules = vec![next.to_vec()];
            modules.extend(self.follow(next, rest, hops).unwrap_or_default());
            Some(modules)
        };
        match name.as_str() {
            "crate" => return enter(&[]),
            "self" => return enter(module),
            "super" => return enter(module.split_last()?.1),
            _ => {}
        }
        let contents = &self.modules[module];
        let child = [module, &path[..1]].concat();
        if self.modules.contains_key(&child) {
            return enter(&child);
        }
        if contents.items.contains(name) {
            return Some(vec![module.to_vec()]);
        }
        let hops = hops.checked_sub(1)?;
        if let Some(imported) = contents.imports.get(name) {
            return self.follow(module, &[imported, rest].concat(), hops);
        }
        contents.globs.iter().find_map(|glob| {
            let source = self.follow(module, glob, hops)?.pop()?;
            let modules = self.follow(&source, path, hops)?;
            // A lone name that a glob shares with a module is a variable.
            let is_variable = rest.is_empty() && modules.last()?.last() == Some(name);
            (!is_variable).then_some(modules)
        })
    }
}

fn place(module: &Module, path: &[String]) -> String {
    format!("{} names {}", module.file.display(), path.join("::"))
}

/// The modules on the way, with both ends.
fn shortest_way<'a>(
    graph: &'a Graph,
    start: &'a Segments,
    end: &Segments,
) -> Option<Vec<&'a Segments>> {
    let mut seen = BTreeSet::from([start]);
    let mut ways = VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        let last = way[way.len() - 1];
        if last == end {
            return Some(way);
        }
        for next in graph.get(last).into_iter().flat_map(BTreeMap::keys) {
            if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}
