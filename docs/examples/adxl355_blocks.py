"""MicroPython for an ESP32: sends an ADXL355's samples to swaywatch, four blocks a second.

Join the Wi-Fi in boot.py, and save this as main.py. docs/sources.md has the node's side.
"""

import json
import time

from machine import SPI, Pin, reset
from umqtt.simple import MQTTClient

BROKER, PORT, USER, PASSWORD = "broker.local", 1883, None, None
TOPIC = "sensors/roof"
BLOCK = 32
STATUS, FIFO, FILTER, RANGE, POWER = 0x04, 0x11, 0x28, 0x2C, 0x2D
OVERRUN, IS_X = 0x04, 0x01

spi = SPI(2, baudrate=1_000_000, sck=Pin(18), mosi=Pin(23), miso=Pin(19))
select = Pin(5, Pin.OUT, value=1)


def transfer(data):
    answer = bytearray(len(data))
    select(0)
    spi.write_readinto(data, answer)
    select(1)
    return answer[1:]


def read(address, count):
    return transfer(bytes([address << 1 | 1]) + bytes(count))


def start():
    """Standby empties the FIFO. Then 125 Hz and ±4 g, at which a count is 7.8125 µg."""
    for address, value in ((POWER, 1), (FILTER, 5), (RANGE, 0x82), (POWER, 0)):
        transfer(bytes([address << 1, value]))


def messages():
    """Blocks, until a sample is lost. `n` counts the samples before each."""
    start()
    n, counts = 0, []
    while True:
        time.sleep(0.02)
        status, entries = read(STATUS, 2)
        if status & OVERRUN:
            return
        data = read(FIFO, entries // 3 * 9)
        for at in range(0, len(data), 3):
            if bool(data[at + 2] & IS_X) != (len(counts) % 3 == 0):
                return
            count = data[at] << 12 | data[at + 1] << 4 | data[at + 2] >> 4
            counts.append(count - (count >> 19 << 20))
        if len(counts) >= 3 * BLOCK:
            x, y, z = ([counts[3 * row + axis] for row in range(BLOCK)] for axis in range(3))
            yield json.dumps({"n": n, "x": x, "y": y, "z": z})
            n, counts = n + BLOCK, counts[3 * BLOCK :]


def main():
    client = MQTTClient(TOPIC, BROKER, PORT, USER, PASSWORD, keepalive=60)
    client.connect()
    while True:  # `n` starts again from 0, which tells the node of the loss
        for message in messages():
            client.publish(TOPIC, message)


if __name__ == "__main__":
    try:
        main()
    except OSError:
        time.sleep(5)
        reset()
