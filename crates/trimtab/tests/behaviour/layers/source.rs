//! Reads a crate's modules, and the paths that each of them names. Code for tests is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, UseTree};

/// The parts of a path such as `crate::cache::Store`. The crate's root module is the empty path.
pub type Segments = Vec<String>;

/// Gives a file's text, or `None` if there is no such file.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// The names of its own items.
    pub items: BTreeSet<String>,
    /// What each imported name stands for.
    pub imports: BTreeMap<String, Segments>,
    /// The paths that it imports with `*`.
    pub globs: Vec<Segments>,
    /// Every path in it, as written.
    pub paths: BTreeSet<Segments>,
}

pub fn modules(root: &Path, read: ReadFile) -> BTreeMap<Segments, Module> {
    let mut reader = Reader {
        read,
        modules: BTreeMap::new(),
        current: Vec::new(),
        folder: root.parent().expect("a file has a folder").into(),
    };
    reader.read_file(root);
    reader.modules
}

struct Reader<'a> {
    read: ReadFile<'a>,
    modules: BTreeMap<Segments, Module>,
    current: Segments,
    /// Where the files of the current module's children lie.
    folder: PathBuf,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn read_file(&mut self, file: &Path) {
        let name = file.display();
        let text = (self.read)(file).unwrap_or_else(|| panic!("{name} cannot be read"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        self.module().file = file.into();
        if !is_for_tests(&syntax.attrs) {
            self.visit_file(&syntax);
        }
    }

    fn import(&mut self, mut path: Segments, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.import(path.clone(), tree);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.module().globs.push(path.clone());
                self.module().paths.insert(path);
                return;
            }
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let known_as = alias.or(path.last().cloned()).expect("a path has a name");
        self.module().imports.insert(known_as, path.clone());
        self.module().paths.insert(path);
    }

    /// A macro's arguments have no syntax tree, so this looks for names that are joined by `::`.
    fn scan(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        let mut after_colons = false;
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    after_colons |= mark.spacing() == Spacing::Joint;
                    continue;
                }
                TokenTree::Ident(name) => match paths.last_mut() {
                    Some(path) if after_colons => path.push(name.to_string()),
                    _ => paths.push(vec![name.to_string()]),
                },
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
            after_colons = false;
        }
        // A lone word in lower case is nearly always a variable or a field.
        paths.retain(|path| path.len() > 1 || path[0].starts_with(char::is_uppercase));
        self.module().paths.extend(paths);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = attributes_and_name(item);
        if is_for_tests(attributes) {
            return;
        }
        self.module().items.extend(name.map(Ident::to_string));
        visit::visit_item(self, item);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_for_tests(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, child: &syn::ItemMod) {
        let parent_file = self.module().file.clone();
        self.current.push(child.ident.to_string());
        self.folder.push(child.ident.to_string());
        let own_file = self.folder.with_extension("rs");
        if child.content.is_some() {
            self.module().file = parent_file;
            visit::visit_item_mod(self, child);
        } else if (self.read)(&own_file).is_some() {
            self.read_file(&own_file);
        } else {
            self.read_file(&self.folder.join("mod.rs"));
        }
        self.folder.pop();
        self.current.pop();
    }

    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        self.import(Vec::new(), &import.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|part| part.ident.to_string());
        self.module().paths.insert(segments.collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }
}

fn attributes_and_name(item: &Item) -> (&[Attribute], Option<&Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::Path(path) => path.is_ident("test"),
        syn::Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        syn::Meta::NameValue(_) => false,
    })
}
