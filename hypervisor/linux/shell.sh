#!/bin/sh
# A shell on the console. Leaving it powers the VM off.
echo ready
exec setsid cttyhack sh
