//! Streams as real servers send them, which is not always as specified.

use crate::support::*;

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

fn fragment(fragment: Value) -> Value {
    delta(json!({ "tool_calls": [fragment] }))
}

fn read(path: &str) -> Value {
    json!({ "name": "read", "arguments": json!({ "path": path }).to_string() })
}

/// Plays a reply that should read the files `a` and `b`.
#[track_caller]
fn assert_reads_both(events: impl IntoIterator<Item = Value>) {
    let world = World::new();
    world.write("a", "A");
    world.write("b", "B");
    let turn = world.play([Reply::events(events), say("done")]);
    assert_eq!(turn.calls().iter().map(Called::output).collect::<Vec<_>>(), ["A", "B"]);
    assert_eq!((turn.answer(), turn.events("retry")), ("done".into(), vec![]));
}

#[test]
fn whole_calls_run_however_the_stream_ends() {
    let calls = [(0, "a"), (1, "b")].map(|(index, path)| {
        fragment(json!({ "index": index, "id": path, "function": read(path) }))
    });
    for ending in
        [vec![finish("stop"), json!("[DONE]")], vec![json!("[DONE]")], vec![finish("tool_calls")]]
    {
        assert_reads_both(calls.iter().cloned().chain(ending));
    }
}

#[test]
fn calls_are_told_apart_whatever_their_index_and_id() {
    let huge = u64::MAX;
    for (indexes, ids) in [
        (json!([null, null]), json!(["x", "y"])),
        (json!([null, null]), json!([null, null])),
        (json!([0, 0]), json!(["x", "y"])),
        (json!([0, 1]), json!(["same", "same"])),
        (json!([huge - 1, huge]), json!(["not a plain id", null])),
    ] {
        let halves = ["a", "b"].into_iter().enumerate().flat_map(|(n, path)| {
            let opening = json!({ "name": "read", "arguments": r#"{"path":"# });
            let rest = json!({ "arguments": format!(r#""{path}"}}"#) });
            [
                fragment(json!({ "index": indexes[n], "id": ids[n], "function": opening })),
                fragment(json!({ "index": indexes[n], "function": rest })),
            ]
        });
        assert_reads_both(halves.chain([finish("tool_calls")]));
    }
}

#[test]
fn fragments_of_calls_may_interleave() {
    let open = |index| {
        fragment(
            json!({ "index": index, "id": format!("c{index}"), "function": { "name": "read" } }),
        )
    };
    let fill = |index, path| {
        fragment(json!({ "index": index, "function": { "arguments": read(path)["arguments"] } }))
    };
    assert_reads_both([open(0), open(1), fill(1, "b"), fill(0, "a"), finish("tool_calls")]);
}

#[test]
fn half_a_sentence_is_never_an_answer() {
    for api in APIS {
        let (world, half) =
            (World::new().with_api(api), Reply::Cut(vec![Part::Text("The answer is".into())]));
        world.play(vec![half.clone(); 4]).assert_failed(1, "stream_cut", &[]);
        assert_eq!(world.play([half, say("Whole.")]).answer(), "Whole.");
        assert_lacks(&json!(world.history()).to_string(), "The answer is");
    }
}

#[test]
fn reasoning_alone_is_retried_and_then_named() {
    for api in APIS {
        let turn =
            World::new().with_api(api).play(vec![Reply::Whole(vec![Part::Reasoning("Hmm.")]); 4]);
        turn.assert_failed(1, "empty_reply", &["reasoning but no answer"]);
        assert_eq!(
            (turn.events("retry").len(), &turn.result()["usage"]["output"]),
            (3, &json!(28))
        );
    }
}

#[test]
fn an_answer_that_hits_the_output_limit_comes_with_a_notice() {
    let turn = World::new()
        .play([Reply::events([delta(json!({ "content": "Once upon" })), finish("length")])]);
    assert_eq!(turn.answer(), "Once upon");
    assert_has(&turn.events("notice")[0].to_string(), &["maxTokens"]);
}

#[test]
fn a_call_that_the_output_limit_cut_off_does_not_run() {
    let cut = fragment(json!({ "index": 0, "function": { "name": "ls", "arguments": "" } }));
    let turn = World::new().play([Reply::events([cut, finish("length")]), say("sorry")]);
    turn.calls()[0].assert_refused(&["cut off"]);
}

#[test]
fn comments_crlf_and_split_letters_do_no_harm() {
    let text = delta(json!({ "content": "héllo 🐴" }));
    let stream = format!(
        ": ping\r\n\r\nevent: chunk\r\ndata:{text}\r\n\r\ndata: {}\r\n\r\n",
        finish("stop")
    );
    assert_eq!(World::new().play([Reply::Raw(stream)]).answer(), "héllo 🐴");
}

#[test]
fn a_reply_with_endless_calls_is_refused() {
    let turn = World::new().play([Reply::Whole(vec![Part::call("ls", json!({})); 600])]);
    turn.assert_failed(1, "bad_response", &["over 512 blocks"]);
}

#[test]
fn a_server_that_gives_up_halfway_has_not_answered() {
    let failure = json!({ "object": "error", "message": "boom", "code": 500 });
    for ending in
        [finish("abort"), finish("insufficient_system_resource"), finish("error"), failure]
    {
        let half = Reply::events([delta(json!({ "content": "It is" })), ending, json!("[DONE]")]);
        assert_eq!(World::new().play([half, say("Whole.")]).answer(), "Whole.");
    }
}

#[test]
fn calls_sent_whole_under_one_index_and_one_id_each_run() {
    for id in [json!(null), json!("same")] {
        let calls = ["a", "b"]
            .map(|path| fragment(json!({ "index": 0, "id": id, "function": read(path) })));
        assert_reads_both(calls.into_iter().chain([finish("tool_calls")]));
    }
}

#[test]
fn text_may_come_in_parts_and_the_last_event_may_lack_its_empty_line() {
    let text = delta(json!({ "content": [{ "type": "text", "text": "hi" }] }));
    assert_eq!(
        World::new().play([Reply::Raw(format!("data: {text}\n\ndata: [DONE]\n"))]).answer(),
        "hi"
    );
}

#[test]
fn reasoning_that_uses_up_the_output_limit_is_not_paid_for_again() {
    let spent = Reply::events([delta(json!({ "reasoning": "Hmm" })), finish("length")]);
    World::new().play([spent, say("hi")]).assert_failed(1, "output_limit", &["maxTokens"]);
}
