use super::*;

pub fn kubelets_may_cache_longer_in_a_larger_cluster(t: &Test) {
    t.start_manager(&["--controllers=ttl"]);
    let ttl = |node: &Value| node.annotation("node.alpha.kubernetes.io/ttl").to_owned();
    let add = |index: usize| {
        t.create(object("v1", "Node", &format!("node-{index:03}")))
            .target()
    };
    for index in 0..100 {
        add(index);
    }
    t.wait_list("nodes", "no caching", |nodes| {
        nodes.iter().all(|node| ttl(node) == "0")
    });
    t.wait(&add(100), "15 s", |node| ttl(node) == "15");

    // The step back comes only well below the limit.
    for index in 0..5 {
        t.delete(&format!("node/node-{index:03}"));
    }
    t.wait(&add(101), "still 15 s", |node| ttl(node) == "15");
    for index in 5..20 {
        t.delete(&format!("node/node-{index:03}"));
    }
    t.wait(&add(102), "no caching", |node| ttl(node) == "0");
}
