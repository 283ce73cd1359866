//! The terminal, taken over and always given back.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use hvtrace_capture::Undo;

use super::page::View;
use crate::output;
use crate::render::Page;

pub struct Screen {
    _given_back: Undo,
}

impl Screen {
    pub fn open() -> Result<Self> {
        terminal::enable_raw_mode()
            .context("cannot use the terminal; pipe the output, or use --json")?;
        let screen = Self { _given_back: Undo::new(give_back) };
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        screen.say("Waiting for the first events; q quits.")?;
        Ok(screen)
    }

    /// Shows only `text`.
    pub fn say(&self, text: &str) -> Result<()> {
        let mut page = Page::default();
        page.line(text);
        self.draw(|_| page)
    }

    /// Applies the keys that were pressed, and says whether there were any; `None` means quit.
    pub fn keys(&self, view: &mut View) -> Result<Option<bool>> {
        let mut any = false;
        while event::poll(Duration::ZERO)? {
            any = true;
            let Event::Key(key) = event::read()? else { continue };
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(None),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                    return Ok(None);
                }
                KeyCode::Char(' ') => view.paused ^= true,
                KeyCode::Char('s') => view.order += 1,
                _ => {}
            }
        }
        Ok(Some(any))
    }

    /// Draws the page that `make` gives for the screen's number of rows, over the last one.
    pub fn draw(&self, make: impl FnOnce(usize) -> Page) -> Result<()> {
        let rows = terminal::size()?.1;
        let mut out = Vec::new();
        for (row, line) in
            (0..rows).zip(make(rows.into()).text(output::takes_colour(&io::stdout())).lines())
        {
            queue!(out, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            out.write_all(line.as_bytes())?;
        }
        queue!(out, Clear(ClearType::FromCursorDown))?;
        output::print(out)
    }
}

fn give_back() {
    // There is no terminal left to report a failure on.
    let _ = execute!(
        io::stdout(),
        cursor::Show,
        terminal::EnableLineWrap,
        terminal::LeaveAlternateScreen
    );
    let _ = terminal::disable_raw_mode();
}
