use super::*;

const SECOND: Duration = Duration::from_secs(1);
const RETRY: Requeue = Requeue {
    retry: true,
    after: None,
};

fn queue() -> Queue<Str> {
    Queue::new(Box::new(ByPriority::default()))
}

fn drain(queue: &Queue<Str>) -> Vec<Str> {
    std::iter::from_fn(|| queue.try_next().ok())
        .map(|job| job.key)
        .collect()
}

fn backoff() -> Backoff {
    Backoff::new(SECOND, 100 * SECOND)
}

#[tokio::test]
async fn a_key_waits_once_and_is_never_handed_to_two_workers() {
    let queue = queue();
    for key in ["a", "b", "a"] {
        queue.add(key.into());
    }
    assert_eq!(drain(&queue), ["a", "b"]);
    queue.add("a".into());
    assert!(drain(&queue).is_empty());
    queue.done(&"a".into(), &Requeue::default(), &backoff());
    assert_eq!(drain(&queue), ["a"]);
}

#[tokio::test]
async fn changes_go_ahead_of_start_up_work_without_starving_it() {
    let queue = queue();
    for key in ["old", "raised"] {
        queue.add_with(key.into(), Priority::Low);
    }
    queue.add("raised".into());
    for number in 0..30 {
        queue.add(number.to_string().into());
    }
    let order = drain(&queue);
    assert_eq!(
        (order.len(), order[0].as_str(), order[15].as_str()),
        (32, "raised", "old")
    );
}

#[tokio::test(start_paused = true)]
async fn the_earliest_timer_wins() {
    let queue = queue();
    let start = Instant::now();
    for seconds in [5, 2, 9] {
        queue.add_after("a".into(), seconds * SECOND);
    }
    queue.add_after("never".into(), Duration::MAX);
    assert_eq!(queue.next().await.key, "a");
    assert_eq!(start.elapsed(), 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn the_backoff_doubles_and_events_do_not_inflate_it() {
    let queue = queue();
    let limiter = backoff();
    queue.add("a".into());
    let key = queue.next().await.key;
    for expected in [1, 2, 4, 8].map(|seconds| seconds * SECOND) {
        let failed = Instant::now();
        queue.done(&key, &RETRY, &limiter);
        for _ in 0..20 {
            queue.add(key.clone());
            queue.done(&queue.next().await.key, &RETRY, &limiter);
        }
        queue.next().await;
        assert!(
            (expected * 4 / 5..=expected + SECOND / 100).contains(&failed.elapsed()),
            "{:?}",
            failed.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_backoff_postpones_a_timer() {
    let queue = queue();
    let start = Instant::now();
    queue.add("a".into());
    let requeue = Requeue {
        retry: true,
        after: Some(SECOND),
    };
    queue.done(
        &queue.next().await.key,
        &requeue,
        &Backoff::new(60 * SECOND, 60 * SECOND),
    );
    queue.next().await;
    assert_eq!(start.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn retries_of_many_keys_are_limited_overall() {
    let limiter = Backoff::default();
    let last = (0..200).map(|key| limiter.delay(&key, 1)).max().unwrap();
    assert_eq!(last.as_secs_f64().round(), 10.0);
}
