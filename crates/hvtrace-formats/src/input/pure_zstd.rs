//! A zstd stream of any number of frames, read without C.

use std::io::{self, BufRead, ErrorKind, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// An empty last block, and a checksum in case the frame has one.
const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

pub(super) struct Frames<R> {
    source: R,
    decoder: FrameDecoder,
    in_frame: bool,
    /// Told once the bytes before it have been read.
    failure: Option<io::Error>,
}

impl<R: BufRead> Frames<R> {
    pub fn new(source: R) -> Self {
        Self { source, decoder: FrameDecoder::new(), in_frame: false, failure: None }
    }

    fn start_frame(&mut self) -> io::Result<()> {
        match self.decoder.reset(&mut self.source) {
            Ok(()) => self.in_frame = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let mut skipped = self.source.by_ref().take(length.into());
                if io::copy(&mut skipped, &mut io::sink())? < length.into() {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
            }
            Err(cause) => return Err(self.explain(&cause)),
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.in_frame = false;
        let stated = self.decoder.get_checksum_from_data();
        match self.failure.take() {
            Some(failure) => Err(failure),
            None if stated.is_some() && stated != self.decoder.get_calculated_checksum() => {
                Err(io::Error::other("wrong checksum"))
            }
            None => Ok(()),
        }
    }

    fn explain(&mut self, cause: &FrameDecoderError) -> io::Error {
        let at_end = self.source.fill_buf().is_ok_and(|rest| rest.is_empty());
        let kind = if at_end { ErrorKind::UnexpectedEof } else { ErrorKind::InvalidData };
        io::Error::new(kind, cause.to_string())
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let one_block = || BlockDecodingStrategy::UptoBlocks(1);
        loop {
            if !self.in_frame {
                if self.source.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.start_frame()?;
            } else if self.decoder.can_collect() > 0 {
                return self.decoder.read(buffer);
            } else if self.decoder.is_finished() || self.failure.is_some() {
                self.end_frame()?;
            } else if let Err(cause) = self.decoder.decode_blocks(&mut self.source, one_block()) {
                self.failure = Some(self.explain(&cause));
                // The decoder holds back a whole window until its frame ends. If this fails too,
                // that window is lost, and the first failure is still told.
                let _ = self.decoder.decode_blocks(&END_OF_FRAME[..], one_block());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../../../samples/xen/noisy-neighbour.xentrace.zst");

    fn read(bytes: &[u8]) -> (Vec<u8>, Option<ErrorKind>) {
        let mut out = Vec::new();
        let failure = Frames::new(bytes).read_to_end(&mut out).err();
        (out, failure.map(|cause| cause.kind()))
    }

    #[test]
    fn a_cut_frame_gives_its_whole_blocks() {
        let (short, failure) = read(&SAMPLE[..40_000]);
        let (long, _) = read(&SAMPLE[..80_000]);
        assert_eq!(failure, Some(ErrorKind::UnexpectedEof));
        assert!(!short.is_empty() && long.len() > short.len() && long.starts_with(&short));
    }

    #[test]
    fn frames_follow_each_other_and_skippable_ones_are_skipped() {
        // As the `zstd` command writes "hi\n", without its checksum.
        let frame = b"\x28\xb5\x2f\xfd\x00\x58\x19\x00\x00hi\n";
        let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0xx";
        assert_eq!(read(&[&frame[..], skippable, frame].concat()), (b"hi\nhi\n".to_vec(), None));
    }
}
