//! Lists the simple commands in a bash script, without running or expanding anything.
//!
//! `shuck-parser` does the parsing. This module walks its tree, and reads text from the source by
//! span.

use shuck_ast as ast;
use shuck_ast::{
    ArrayElem, AssignmentValue, BinaryOp, BuiltinCommand, CompoundCommand, DeclOperand,
    HeredocBodyPart, RedirectKind, RedirectTarget, Span, Stmt, StmtSeq, WordPart, WordPartNode,
};
use shuck_parser::parser::Parser;
use shuck_parser::{ShellDialect, ShellProfile};

use crate::word::{Word, WordBuilder};

/// Far more nesting than any script that a person would approve, and well within a plugin's stack.
const MAX_DEPTH: usize = 24;
/// What is in a substitution is parsed once more for each level.
const MAX_REPARSES: usize = 8;
/// This leaves room for the stray brackets in a here-document.
const MAX_OPEN_BRACKETS: usize = 100;
const MAX_PARSER_STEPS: usize = 100_000;
/// Linux does not pass a longer argument than this to a shell.
const MAX_BYTES: usize = 128 << 10;

#[derive(Debug, Default)]
pub struct Script {
    /// Every command, including those in substitutions, functions and all branches.
    pub commands: Vec<Command>,
    /// Whether the script does more than run commands in sequence or in a pipe: it redirects,
    /// assigns, expands or loops.
    pub has_side_effects: bool,
    /// Whether a part of the script could not be parsed, and so may run anything.
    pub is_opaque: bool,
}

#[derive(Debug)]
pub struct Command {
    pub words: Vec<Word>,
    pub input: Input,
}

/// What a command has as its stdin.
#[derive(Clone, Debug)]
pub enum Input {
    /// A here-document or a here-string with no expansion in it.
    Text(String),
    File(Word),
    Unknown,
}

pub fn parse(source: &str) -> Script {
    let mut script = Script::default();
    Reader { source, script: &mut script, reparses: 0 }.read();
    script
}

/// The parser's own limit on depth misses `$(($((…`, `"${a:-"${a:-…` and `time time …`, which would
/// use up a plugin's stack or its time.
fn nests_deeply(source: &str) -> bool {
    let mut open_brackets = source.bytes().scan(0_usize, |open, byte| {
        match byte {
            b'(' | b'{' | b'[' => *open += 1,
            b')' | b'}' | b']' => *open = open.saturating_sub(1),
            _ => {}
        }
        Some(*open)
    });
    let mut prefixes = source.split_whitespace().scan(0, |run, word| {
        *run = if matches!(word, "!" | "-p" | "coproc" | "time") { *run + 1 } else { 0 };
        Some(*run)
    });
    open_brackets.any(|open| open > MAX_OPEN_BRACKETS) || prefixes.any(|run| run > MAX_DEPTH)
}

struct Reader<'a> {
    source: &'a str,
    script: &'a mut Script,
    reparses: usize,
}

impl<'a> Reader<'a> {
    fn read(&mut self) {
        if let Some(body) = self.tree() {
            self.sequence(&body);
        }
    }

    /// Parses the source, or marks the script as opaque. Bash runs the lines before a syntax error,
    /// and may accept what the parser rejects.
    fn tree(&mut self) -> Option<StmtSeq> {
        let bash = ShellProfile::native(ShellDialect::Bash);
        let is_small = self.reparses <= MAX_REPARSES
            && self.source.len() <= MAX_BYTES
            && !nests_deeply(self.source);
        let parsed = is_small.then(|| {
            Parser::with_limits_and_profile(self.source, MAX_DEPTH, MAX_PARSER_STEPS, bash).parse()
        });
        let body = parsed.filter(|parsed| parsed.is_ok()).map(|parsed| parsed.file.body);
        self.script.is_opaque |= body.is_none();
        body
    }

    fn nested<'b>(&'b mut self, source: &'b str) -> Reader<'b> {
        Reader { source, script: self.script, reparses: self.reparses + 1 }
    }

    fn slice(&mut self, span: Span) -> &'a str {
        let text = self.source.get(span.start.offset()..span.end.offset());
        self.script.is_opaque |= text.is_none();
        text.unwrap_or_default()
    }

    fn sequence(&mut self, statements: &StmtSeq) {
        statements.iter().for_each(|statement| self.statement(statement, Input::Unknown));
    }

    fn statement(&mut self, statement: &Stmt, mut input: Input) {
        self.script.has_side_effects |= statement.negated;
        for redirect in &statement.redirects {
            input = self.redirect(redirect).unwrap_or(input);
        }
        let is_plain =
            matches!(statement.command, ast::Command::Simple(_) | ast::Command::Binary(_));
        self.script.has_side_effects |= !is_plain;
        match &statement.command {
            ast::Command::Simple(command) => {
                self.assignments(&command.assignments);
                let name = Some(&command.name).filter(|name| name.span.start != name.span.end);
                let words =
                    name.into_iter().chain(&command.args).map(|word| self.word(word)).collect();
                self.script.commands.push(Command { words, input });
            }
            ast::Command::Binary(_) => self.chain(statement),
            ast::Command::Compound(command) => self.compound(command),
            ast::Command::Function(function) => self.statement(&function.body, Input::Unknown),
            ast::Command::Decl(declaration) => self.declaration(declaration),
            ast::Command::Builtin(
                BuiltinCommand::Break(_)
                | BuiltinCommand::Continue(_)
                | BuiltinCommand::Return(_)
                | BuiltinCommand::Exit(_),
            ) => self.substitutions_at(statement.span),
            ast::Command::AnonymousFunction(_) => self.script.is_opaque = true,
        }
    }

    /// `a && b | c` is a tree as deep as it is long, so this does not recurse down it.
    fn chain(&mut self, mut statement: &Stmt) {
        while let ast::Command::Binary(link) = &statement.command {
            self.statement(&link.right, Input::Unknown);
            statement = &link.left;
            self.script.has_side_effects |= statement.negated || link.op == BinaryOp::PipeAll;
            if !statement.redirects.is_empty() {
                break;
            }
        }
        self.statement(statement, Input::Unknown);
    }

    fn compound(&mut self, command: &CompoundCommand) {
        match command {
            CompoundCommand::Subshell(body) | CompoundCommand::BraceGroup(body) => {
                self.sequence(body)
            }
            CompoundCommand::If(choice) => {
                let others = choice.elif_branches.iter().flat_map(|(test, body)| [test, body]);
                let all = [&choice.condition, &choice.then_branch].into_iter().chain(others);
                all.chain(&choice.else_branch).for_each(|body| self.sequence(body));
            }
            CompoundCommand::While(repeat) => self.repeat(&repeat.condition, &repeat.body),
            CompoundCommand::Until(repeat) => self.repeat(&repeat.condition, &repeat.body),
            CompoundCommand::For(each) => {
                self.each(each.words.as_deref().unwrap_or_default(), &each.body)
            }
            CompoundCommand::Select(each) => self.each(&each.words, &each.body),
            CompoundCommand::ArithmeticFor(count) => {
                self.substitutions_at(count.left_paren_span.merge(count.right_paren_span));
                self.sequence(&count.body);
            }
            CompoundCommand::Case(choice) => {
                self.word(&choice.word);
                for case in &choice.cases {
                    case.patterns.iter().for_each(|pattern| self.substitutions_at(pattern.span));
                    self.sequence(&case.body);
                }
            }
            CompoundCommand::Arithmetic(test) => self.substitutions_at(test.span),
            CompoundCommand::Conditional(test) => self.substitutions_at(test.span),
            CompoundCommand::Time(timed) => {
                timed.command.iter().for_each(|timed| self.statement(timed, Input::Unknown));
            }
            CompoundCommand::Coproc(coprocess) => self.statement(&coprocess.body, Input::Unknown),
            // These exist only in zsh.
            CompoundCommand::Repeat(_)
            | CompoundCommand::Foreach(_)
            | CompoundCommand::Always(_) => {
                self.script.is_opaque = true;
            }
        }
    }

    fn repeat(&mut self, condition: &StmtSeq, body: &StmtSeq) {
        self.sequence(condition);
        self.sequence(body);
    }

    fn each(&mut self, words: &[ast::Word], body: &StmtSeq) {
        words.iter().for_each(|word| self.value(word));
        self.sequence(body);
    }

    /// `export`, `local` and similar builtins.
    fn declaration(&mut self, declaration: &ast::DeclClause) {
        self.assignments(&declaration.assignments);
        let mut words = vec![Word::Known(declaration.variant.to_string())];
        for operand in &declaration.operands {
            match operand {
                DeclOperand::Flag(word) | DeclOperand::Dynamic(word) => {
                    self.value(word);
                    words.push(self.word(word));
                }
                DeclOperand::Name(variable) => {
                    self.substitutions_at(variable.span);
                    words.push(Word::Known(variable.name.to_string()));
                }
                DeclOperand::Assignment(assignment) => {
                    self.assignments(std::slice::from_ref(assignment));
                    let start = format!("{}=", assignment.target.name);
                    words.push(Word::Unknown { start, end: String::new(), repeats: false });
                }
            }
        }
        self.script.commands.push(Command { words, input: Input::Unknown });
    }

    fn assignments(&mut self, assignments: &[ast::Assignment]) {
        for ast::Assignment { target, value, span, .. } in assignments {
            self.script.has_side_effects = true;
            let value_start = match value {
                AssignmentValue::Scalar(word) => word.span.start,
                AssignmentValue::Compound(array) => array.span.start,
            };
            if target.subscript.is_some() {
                self.substitutions_at(Span::from_positions(span.start, value_start));
            }
            match value {
                AssignmentValue::Scalar(word) => self.value(word),
                AssignmentValue::Compound(array) => {
                    for element in &array.elements {
                        if let ArrayElem::Keyed { key, .. } | ArrayElem::KeyedAppend { key, .. } =
                            element
                        {
                            self.substitutions_at(key.span());
                        }
                        self.value(&element.value().word);
                    }
                }
            }
        }
    }

    /// Returns the input that it gives the command, if it redirects stdin.
    fn redirect(&mut self, redirect: &ast::Redirect) -> Option<Input> {
        self.script.has_side_effects = true;
        let input = match (&redirect.target, redirect.kind) {
            (RedirectTarget::Heredoc(document), _) => {
                let text = self.slice(document.body.span);
                self.script.is_opaque |= !self.ends_as_in_bash(document, text);
                let is_expanded =
                    document.delimiter.expands_body && text.contains(['$', '`', '\\']);
                if is_expanded {
                    self.expansions_in(text);
                }
                let lines = text.split_inclusive('\n');
                match (is_expanded, document.delimiter.strip_tabs) {
                    (true, _) => Input::Unknown,
                    (false, true) => {
                        Input::Text(lines.map(|line| line.trim_start_matches('\t')).collect())
                    }
                    (false, false) => Input::Text(text.into()),
                }
            }
            (RedirectTarget::Word(word), kind) => match (kind, self.word(word)) {
                (RedirectKind::HereString, Word::Known(text)) => Input::Text(text),
                (RedirectKind::Input, file) => Input::File(file),
                (
                    RedirectKind::HereString | RedirectKind::DupInput | RedirectKind::ReadWrite,
                    _,
                ) => Input::Unknown,
                _ => return (redirect.fd == Some(0)).then_some(Input::Unknown),
            },
        };
        (redirect.fd.unwrap_or(0) == 0 && redirect.fd_var.is_none()).then_some(input)
    }

    /// The parser lets a line that is nearly the delimiter end a here-document, and bash does not.
    fn ends_as_in_bash(&mut self, document: &ast::Heredoc, body: &str) -> bool {
        let ast::Heredoc { delimiter, body: ast::HeredocBody { span, .. } } = document;
        let is_end = |line: &str| match delimiter.strip_tabs {
            true => line.trim_start_matches('\t') == delimiter.cooked,
            false => line == delimiter.cooked,
        };
        let after = self.source.get(span.end.offset()..).and_then(|rest| rest.split('\n').next());
        let joined = if delimiter.expands_body { &body.replace("\\\n", "") } else { body };
        let written = self.slice(delimiter.raw.span);
        after.is_some_and(is_end)
            && !joined.split_terminator('\n').any(is_end)
            && !(delimiter.expands_body && body.ends_with("\\\n"))
            && written.replace(['\'', '"', '\\'], "") == delimiter.cooked
            && !written.contains(['\n', '$'])
    }

    fn word(&mut self, word: &ast::Word) -> Word {
        let built = self.build(word);
        // Builtins such as `test -v` and `printf -v` expand a subscript, however it was quoted.
        if built.text().contains("[$(") {
            self.expansions_in(built.text());
        }
        built.finish()
    }

    /// Bash may expand a variable's value again, in arithmetic or in a prompt.
    fn value(&mut self, word: &ast::Word) {
        let built = self.build(word);
        if ["$(", "[`"].iter().any(|start| built.text().contains(start)) {
            self.expansions_in(built.text());
        }
    }

    /// The tree keeps some of a word's backslashes and drops others. So only the expansions come
    /// from the tree, and the text between them comes from the source.
    fn build(&mut self, word: &ast::Word) -> WordBuilder {
        let (mut built, mut done) = (WordBuilder::default(), word.span.start);
        let parts = word.parts.iter().flat_map(|part| match &part.kind {
            WordPart::DoubleQuoted { parts, .. } => parts,
            _ => std::slice::from_ref(part),
        });
        for WordPartNode { kind, span } in parts {
            if matches!(kind, WordPart::Literal(_) | WordPart::SingleQuoted { .. }) {
                continue;
            }
            self.script.has_side_effects = true;
            built.written(self.slice(Span::from_positions(done, span.start)));
            done = span.end;
            let (written, is_quoted) = (self.slice(*span), built.is_quoted());
            match kind {
                WordPart::CommandSubstitution { .. } => {
                    self.substitution(written, is_quoted);
                    built.expansion(!is_quoted);
                }
                WordPart::ProcessSubstitution { .. } => {
                    self.substitution(written, is_quoted);
                    built.written("/dev/fd/");
                    built.expansion(false);
                }
                _ => {
                    self.parameter(written);
                    // `"$@"`, `"${list[@]}"` and `"${!name}"` may be many words.
                    built.expansion(!is_quoted || written.contains(['@', '!']));
                }
            }
        }
        built.written(self.slice(Span::from_positions(done, word.span.end)));
        self.script.is_opaque |= built.is_doubtful();
        built
    }

    /// The tree hides a syntax error in a substitution, so each is parsed again by itself.
    fn substitution(&mut self, written: &str, is_quoted: bool) {
        let opened = ["$(", "<(", ">("].iter().find_map(|start| written.strip_prefix(start));
        if let Some(inner) = opened.and_then(|rest| rest.strip_suffix(')')) {
            // Bash 5.2 can lose a `;` on the line that starts a here-document in a substitution.
            let after_start = inner.split_once("<<").and_then(|(_, rest)| rest.lines().next());
            self.script.is_opaque |= after_start.is_some_and(|rest| rest.contains(';'));
            return self.nested(inner).read();
        }
        // Bash removes one level of backslashes from text in backquotes, and parses it again.
        let Some(inner) = written.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) else {
            return self.script.is_opaque = true;
        };
        let mut letters = inner.chars().peekable();
        let is_escapable =
            |next: &char| matches!(next, '$' | '`' | '\\') || is_quoted && *next == '"';
        let unescaped = String::from_iter(std::iter::from_fn(|| match letters.next()? {
            '\\' => letters.next_if(is_escapable).or(Some('\\')),
            letter => Some(letter),
        }));
        self.nested(&unescaped).read();
    }

    /// `$name`, `${…}` or `$((…))`.
    fn parameter(&mut self, written: &str) {
        // `${name@P}` runs the substitutions in a variable's value.
        self.script.is_opaque |= written.contains("@P}");
        self.substitutions_in(written.strip_prefix('$').unwrap_or(written));
    }

    fn substitutions_at(&mut self, span: Span) {
        let text = self.slice(span);
        self.substitutions_in(text);
    }

    /// Finds the commands in text that has its own syntax, such as arithmetic. Quotes are ignored,
    /// since bash expands through them in some of these contexts.
    fn substitutions_in(&mut self, text: &str) {
        let text = text.replace("\\\n", "");
        if ["$(", "`", "<(", ">(", "@P}"].iter().any(|start| text.contains(start)) {
            // The parser only skims such text, so a comment or a here-document in it could mislead
            // the parser.
            self.script.is_opaque |= text.contains('\n');
            self.expansions_in(&text.replace("<(", "$(").replace(">(", "$("));
        }
    }

    /// Finds the commands that `text` would run as the body of a here-document.
    fn expansions_in(&mut self, text: &str) {
        const END: &str = "END_OF_THE_TEXT_IN_QUESTION";
        self.script.is_opaque |= text.contains(END);
        let source = format!(": <<{END}\n{}\n\n{END}\n", text.replace("\\\n", ""));
        let mut reader = self.nested(&source);
        let tree = reader.tree();
        let redirects = tree.iter().flat_map(StmtSeq::iter).flat_map(|one| &one.redirects);
        for part in redirects.filter_map(ast::Redirect::heredoc).flat_map(|one| &one.body.parts) {
            let written = reader.slice(part.span);
            match &part.kind {
                // The parser treats a substitution that it cannot read as plain text.
                HeredocBodyPart::Literal(_) | HeredocBodyPart::Variable(_) => {
                    let unescaped =
                        written.replace("\\\\", " ").replace("\\$", " ").replace("\\`", " ");
                    reader.script.is_opaque |= unescaped.contains("$(") || unescaped.contains('`');
                }
                HeredocBodyPart::CommandSubstitution { .. } => reader.substitution(written, false),
                HeredocBodyPart::ArithmeticExpansion { .. } | HeredocBodyPart::Parameter(_) => {
                    reader.parameter(written);
                }
            }
        }
    }
}
